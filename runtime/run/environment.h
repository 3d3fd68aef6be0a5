// The variables that `tilewire run` gives its PEs: torchrun's, and the runtime's own.

#ifndef TILEWIRE_RUNTIME_RUN_ENVIRONMENT_H
#define TILEWIRE_RUNTIME_RUN_ENVIRONMENT_H

#include <cstdint>

namespace tilewire::run {

// Both change this process's environment. `deadline` is UINT64_MAX if there is none.
void setJobVariables(int nPes, uint64_t deadline);
void setPeVariables(int pe);

} // namespace tilewire::run

#endif // TILEWIRE_RUNTIME_RUN_ENVIRONMENT_H
