#ifndef TILEWIRE_COMPILER_LINK_CONTEXT_H
#define TILEWIRE_COMPILER_LINK_CONTEXT_H

#include "llvm/ADT/STLFunctionalExtras.h"
#include "llvm/Support/Error.h"

namespace llvm {
class LLVMContext;
} // namespace llvm

namespace tilewire {

// Runs `work` in a new context. Fails with the errors that LLVM reported there, under the file's
// `name`, followed by the one that `work` returned. LLVM's fatal errors end the process, which is
// why compilations run in a worker (compiler/API/Worker.h).
llvm::Error withLLVMContext(llvm::StringRef name,
                            llvm::function_ref<llvm::Error(llvm::LLVMContext &)> work);

} // namespace tilewire

#endif // TILEWIRE_COMPILER_LINK_CONTEXT_H
