#ifndef TILEWIRE_COMPILER_LINK_CONTEXT_H
#define TILEWIRE_COMPILER_LINK_CONTEXT_H

#include "llvm/IR/Module.h"
#include "llvm/Support/Error.h"
#include "llvm/Target/TargetMachine.h"

namespace tilewire {

// Runs `work` in a new context. Fails with the errors that LLVM reported there, under the file's
// `name`, followed by the one that `work` returned. LLVM's fatal errors end the process, which is
// why compilations run in a worker (compiler/API/Worker.h).
llvm::Error withLLVMContext(llvm::StringRef name,
                            llvm::function_ref<llvm::Error(llvm::LLVMContext &)> work);

// Runs a pipeline written as for `opt -passes`.
void runPasses(llvm::Module &module, const char *pipeline, llvm::TargetMachine *machine = nullptr);

} // namespace tilewire

#endif // TILEWIRE_COMPILER_LINK_CONTEXT_H
