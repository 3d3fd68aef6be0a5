// MLIR's usual driver, with its own dialects and passes and all of ours.

#include "compiler/Conversion/Pipelines.h"
#include "compiler/Target/Mosaic/Compile.h"
#include "compiler/Target/Source.h"

#include "mlir/IR/MLIRContext.h"
#include "mlir/InitAllDialects.h"
#include "mlir/InitAllExtensions.h"
#include "mlir/InitAllPasses.h"
#include "mlir/Support/FileUtilities.h"
#include "mlir/Tools/mlir-opt/MlirOptMain.h"
#include "llvm/Support/InitLLVM.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/ToolOutputFile.h"

using namespace mlir;

static int fail(const llvm::Twine &message) {
  llvm::errs() << message << "\n";
  return EXIT_FAILURE;
}

int main(int argc, char **argv) {
  llvm::InitLLVM llvm(argc, argv);
  DialectRegistry registry;
  registerAllDialects(registry);
  registerAllExtensions(registry);
  registerAllPasses();
  tilewire::registerDialects(registry);
  tilewire::mosaic::registerDialect(registry);
  tilewire::registerPasses();
  auto [inputName, outputName] =
      registerAndParseCLIOptions(argc, argv, "Tilewire's optimizer driver\n", registry);
  MlirOptMainConfig config = MlirOptMainConfig::createFromCLOptions();
  if (config.shouldShowDialects() || config.shouldListPasses())
    return asMainReturnCode(MlirOptMain(argc, argv, inputName, outputName, registry));

  std::string problem;
  std::unique_ptr<llvm::MemoryBuffer> input = openInputFile(inputName, &problem);
  if (!input)
    return fail(problem);
  MLIRContext context(registry, MLIRContext::Threading::DISABLED);
  auto source = tilewire::prepareSource(input->getBuffer(), input->getBufferIdentifier(), context);
  if (!source)
    return fail(llvm::toString(source.takeError()));
  std::unique_ptr<llvm::ToolOutputFile> output = openOutputFile(outputName, &problem);
  if (!output)
    return fail(problem);
  if (failed(MlirOptMain(output->os(), std::move(*source), registry, config)))
    return EXIT_FAILURE;
  output->keep();
  return EXIT_SUCCESS;
}
