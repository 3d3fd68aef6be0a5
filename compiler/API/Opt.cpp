// `tilewire-opt`: MLIR's usual driver, which can also take the steps on LLVM IR that follow.

#include "compiler/API/Worker.h"
#include "compiler/Import/Source.h"
#include "compiler/Link/Context.h"
#include "compiler/Link/Link.h"
#include "compiler/Pipelines/CPU.h"
#include "compiler/Pipelines/Compile.h"
#include "compiler/Pipelines/Mosaic.h"

#include "mlir/Dialect/Func/Extensions/InlinerExtension.h"
#include "mlir/Dialect/LLVMIR/Transforms/InlinerInterfaceImpl.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/Parser/Parser.h"
#include "mlir/Support/FileUtilities.h"
#include "mlir/Tools/mlir-opt/MlirOptMain.h"
#include "mlir/Transforms/Passes.h"
#include "llvm/IR/Module.h"
#include "llvm/Support/InitLLVM.h"
#include "llvm/Support/ToolOutputFile.h"

using namespace mlir;
namespace cl = llvm::cl;

namespace tilewire {
namespace {

struct LLVMPassNames {
  void apply(cl::list<const LLVMPass *> &option) const {
    for (const LLVMPass &pass : llvmPasses())
      option.getParser().addLiteralOption(pass.name, &pass, pass.summary);
  }
};

struct LLVMSteps {
  cl::opt<bool> fromMLIR{"mlir-to-llvmir", cl::desc("Translate the LLVM dialect to LLVM IR")};
  cl::list<const LLVMPass *> passes{"llvm-pass", cl::desc("Run a pass on LLVM IR"),
                                    LLVMPassNames()};
  cl::opt<bool> toAssembly{"llvm-to-asm", cl::desc("Write LLVM IR as assembly")};
  cl::opt<std::string> target{"llvm-target", cl::desc("As --target of `tilewire compile`"),
                              cl::init("native")};
  cl::opt<std::string> cpu{"llvm-cpu", cl::desc("As --cpu")};
  cl::opt<std::string> features{"llvm-features", cl::desc("As --features")};
  cl::list<std::string> libraries{"llvm-library", cl::desc("Bitcode to link")};

  llvm::Error run(const llvm::MemoryBuffer &input, MLIRContext &context, raw_ostream &output) {
    const StringRef name = input.getBufferIdentifier();
    const Target resolved = valueOrThrow(resolveTarget(target, cpu, features));
    const CodeGenerator generator(resolved, *&libraries);
    return withLLVMContext(name, [&](llvm::LLVMContext &llvmContext) -> llvm::Error {
      std::unique_ptr<llvm::Module> code;
      if (!fromMLIR) {
        if (llvm::Error error = readModule(input.getBuffer(), name, llvmContext).moveInto(code))
          return error;
      } else if (auto module = parseSourceString<ModuleOp>(input.getBuffer(), &context, name)) {
        code = translate(*module, name, generator, llvmContext);
      }
      if (!code)
        return llvm::createStringError(name + ": error: this cannot be translated to LLVM IR");
      for (const LLVMPass *pass : passes)
        if (llvm::Error error = pass->run(*code, generator))
          return error;
      if (toAssembly)
        output << generator.emit(*code, /*assembly=*/true);
      else // The order of a value's uses can change the code.
        code->print(output, nullptr, /*ShouldPreserveUseListOrder=*/true);
      return llvm::Error::success();
    });
  }
};

int run(int argc, char **argv) {
  DialectRegistry registry;
  dialects().appendTo(registry);
  func::registerInlinerExtension(registry);
  LLVM::registerInlinerInterface(registry);
  registerTransformsPasses();
  registerCPUPasses();
  mosaic::registerPasses();
  LLVMSteps steps;
  auto [inputName, outputName] =
      registerAndParseCLIOptions(argc, argv, "Tilewire's optimizer driver\n", registry);
  MlirOptMainConfig config = MlirOptMainConfig::createFromCLOptions();
  if (config.shouldShowDialects() || config.shouldListPasses())
    return asMainReturnCode(MlirOptMain(argc, argv, inputName, outputName, registry));

  std::string problem;
  std::unique_ptr<llvm::MemoryBuffer> input = openInputFile(inputName, &problem);
  if (!input)
    throw api::CompileError(problem);
  MLIRContext context(registry, MLIRContext::Threading::DISABLED);
  const bool onLLVM = steps.fromMLIR || steps.toAssembly || !steps.passes.empty();
  if (!onLLVM || steps.fromMLIR)
    input = valueOrThrow(prepareSource(input->getBuffer(), input->getBufferIdentifier(), context));
  std::unique_ptr<llvm::ToolOutputFile> output = openOutputFile(outputName, &problem);
  if (!output)
    throw api::CompileError(problem);
  if (onLLVM)
    throwIf(steps.run(*input, context, output->os()));
  else if (failed(MlirOptMain(output->os(), std::move(input), registry, config)))
    return EXIT_FAILURE;
  output->keep();
  return EXIT_SUCCESS;
}

} // namespace

int api::runOpt(int argc, char **argv) {
  const llvm::InitLLVM llvm(argc, argv);
  try {
    return run(argc, argv);
  } catch (const CompileError &error) {
    llvm::errs() << error.what() << "\n";
    return EXIT_FAILURE;
  }
}

} // namespace tilewire
