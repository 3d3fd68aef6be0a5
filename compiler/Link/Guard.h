// Turns the errors on which LLVM would end the process into values.

#ifndef TILEWIRE_COMPILER_LINK_GUARD_H
#define TILEWIRE_COMPILER_LINK_GUARD_H

#include "llvm/ADT/STLFunctionalExtras.h"
#include "llvm/Support/Error.h"

namespace llvm {
class LLVMContext;
} // namespace llvm

namespace tilewire {

// Runs `work` in a new context. Fails with the errors that LLVM reported there, under the file's
// `name`, followed by the one that `work` returned. A fatal error abandons `work`, and leaks the
// context and all that is in it.
llvm::Error withGuardedContext(llvm::StringRef name,
                               llvm::function_ref<llvm::Error(llvm::LLVMContext &)> work);

} // namespace tilewire

#endif // TILEWIRE_COMPILER_LINK_GUARD_H
