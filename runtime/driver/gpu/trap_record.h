// Why a kernel has trapped. CUDA says only that one did, and then gives up the GPU's memory, so the
// kernel first leaves a word in the host's. The process has one, and prints at exit what it says if
// no error has.

#ifndef TILEWIRE_RUNTIME_DRIVER_GPU_TRAP_RECORD_H
#define TILEWIRE_RUNTIME_DRIVER_GPU_TRAP_RECORD_H

#include "runtime/driver/gpu/driver.h"

#include <vector>

namespace tilewire::gpu {

// A kernel stores a value in the record's low half, and `first` plus its text's index in the high.
struct TrapNumbers {
  void *record = nullptr;
  int32_t first = 0;
};

// "{}" in a text stands for the value. The calling thread needs a context.
TrapNumbers registerTraps(const Driver &driver, const std::vector<std::string> &texts);

// Empty unless a kernel has left a record.
std::string explainTrap();

} // namespace tilewire::gpu

#endif // TILEWIRE_RUNTIME_DRIVER_GPU_TRAP_RECORD_H
