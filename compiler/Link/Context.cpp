#include "compiler/Link/Context.h"

#include "llvm-c/Transforms/PassBuilder.h"
#include "llvm/IR/DiagnosticInfo.h"
#include "llvm/IR/DiagnosticPrinter.h"
#include "llvm/IR/LLVMContext.h"

using namespace llvm;

namespace tilewire {

Error withLLVMContext(StringRef name, function_ref<Error(LLVMContext &)> work) {
  std::string errors;
  auto record = [&](const DiagnosticInfo &info) {
    raw_string_ostream stream(errors);
    DiagnosticPrinterRawOStream printer(stream << name << ": error: ");
    info.print(printer);
    stream << "\n";
  };
  LLVMContext context;
  context.setDiagnosticHandlerCallBack(
      [](const DiagnosticInfo *info, void *callback) {
        if (info->getSeverity() == DS_Error)
          (*static_cast<decltype(record) *>(callback))(*info);
      },
      &record);
  if (Error error = work(context))
    errors += toString(std::move(error));
  return errors.empty() ? Error::success() : createStringError(StringRef(errors).rtrim());
}

// The C interface does the same as PassBuilder, whose header takes far longer to compile.
void runPasses(Module &module, const char *pipeline, TargetMachine *machine) {
  LLVMPassBuilderOptionsRef options = LLVMCreatePassBuilderOptions();
  LLVMErrorRef error = LLVMRunPasses(reinterpret_cast<LLVMModuleRef>(&module), pipeline,
                                     reinterpret_cast<LLVMTargetMachineRef>(machine), options);
  LLVMDisposePassBuilderOptions(options);
  if (error)
    report_fatal_error(unwrap(error));
}

} // namespace tilewire
