// Gives lowered kernels the calling convention of abi/kernel_abi.h.

#ifndef TILEWIRE_COMPILER_TARGET_KERNELENTRY_H
#define TILEWIRE_COMPILER_TARGET_KERNELENTRY_H

#include "llvm/Support/Error.h"

namespace llvm {
class Module;
} // namespace llvm

namespace tilewire {

// An entry has this function attribute, whose value is its kernel's name, until it gets a
// descriptor.
inline constexpr llvm::StringLiteral kEntryAttribute = "tilewire-entry";

llvm::Error createEntries(llvm::Module &module);
void forwardCurrentProgram(llvm::Module &module);

// Call this on the optimised module, so that a wait that was optimised away costs no fibers.
void createDescriptors(llvm::Module &module);

} // namespace tilewire

#endif // TILEWIRE_COMPILER_TARGET_KERNELENTRY_H
