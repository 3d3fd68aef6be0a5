// Gives lowered kernels the calling convention of abi/kernel_abi.h.

#ifndef TILEWIRE_COMPILER_TARGET_KERNELENTRY_H
#define TILEWIRE_COMPILER_TARGET_KERNELENTRY_H

#include "llvm/Support/Error.h"

#include <cstdint>
#include <string>
#include <vector>

namespace llvm {
class Function;
class Module;
} // namespace llvm

namespace tilewire {

struct KernelEntry {
  std::string name;
  std::uint64_t arenaBytes;
  llvm::Function *run;
};

// Wraps each kernel in a `run` function that unpacks its arguments, and marks it to be inlined
// there.
llvm::Expected<std::vector<KernelEntry>> createEntries(llvm::Module &module);

// Lets inlined library code read the entry's own argument, rather than ask the runtime for it.
void forwardCurrentProgram(const KernelEntry &entry);

// Exports `<name>_kernel`. Call this on the optimised module, so that a wait that was optimised
// away costs no fibers.
void createDescriptor(const KernelEntry &entry);

} // namespace tilewire

#endif // TILEWIRE_COMPILER_TARGET_KERNELENTRY_H
