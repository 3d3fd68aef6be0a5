#include "compiler/Link/Passes.h"

#include "llvm-c/Transforms/PassBuilder.h"
#include "llvm/Support/Error.h"

namespace tilewire {

// The C interface does the same as PassBuilder, whose header takes far longer to compile.
void runPasses(llvm::Module &module, const char *pipeline, llvm::TargetMachine *machine) {
  LLVMPassBuilderOptionsRef options = LLVMCreatePassBuilderOptions();
  LLVMErrorRef error = LLVMRunPasses(reinterpret_cast<LLVMModuleRef>(&module), pipeline,
                                     reinterpret_cast<LLVMTargetMachineRef>(machine), options);
  LLVMDisposePassBuilderOptions(options);
  if (error)
    llvm::report_fatal_error(llvm::unwrap(error));
}

} // namespace tilewire
