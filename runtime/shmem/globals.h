#ifndef TILEWIRE_RUNTIME_SHMEM_GLOBALS_H
#define TILEWIRE_RUNTIME_SHMEM_GLOBALS_H

#include "runtime/pe/pe.h"

namespace tilewire::shmem {

// Collective: makes the executable's .data and .bss symmetric. A forked child still gets a copy of
// its own.
void shareStaticData(Pe &pe);

} // namespace tilewire::shmem

#endif // TILEWIRE_RUNTIME_SHMEM_GLOBALS_H
