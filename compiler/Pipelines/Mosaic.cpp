#include "compiler/Pipelines/Mosaic.h"

#include "compiler/Conversion/MosaicToNVVM/Passes.h"
#include "compiler/Conversion/MosaicToReference/Passes.h"
#include "compiler/Dialect/MosaicGPU/Transforms/Passes.h"
#include "compiler/Import/Source.h"
#include "compiler/Target/Mosaic/Passes.h"

#include "mlir/Parser/Parser.h"
#include "mlir/Pass/PassManager.h"
#include "llvm/Support/SourceMgr.h"

using namespace mlir;

namespace tilewire::mosaic {

static void addMosaicToGpu(OpPassManager &passes, const std::string &target,
                           const Toolkit &toolkit) {
  passes.addPass(createExtractKernel());
  passes.addPass(createSliceDynamicMemory());
  passes.addPass(createCheckTarget({target}));
  passes.addPass(createSplitReducingLoads());
  passes.addPass(createInferTensorLayouts());
  passes.addPass(createInferTransforms());
  passes.addPass(createPlaceMemory());
  passes.addPass(createInferLayouts());
  passes.addPass(createAvoidBankConflicts());
  passes.addPass(createConvertToNVVM());
  passes.addPass(createLegalizeForLLVM());
  passes.addPass(createWriteGpuKernel({toolkit.ptxas, toolkit.libdevice}));
}

static void addMosaicToReference(OpPassManager &passes) {
  passes.addPass(createExtractKernel());
  passes.addPass(createRaiseInlinePTX());
  passes.addPass(createPlaceMemory());
  passes.addPass(createConvertToReference());
  passes.addPass(createInferLayouts());
  passes.addPass(createWriteProgram());
}

void registerPasses() {
  registerMosaicGPUPasses();
  registerMosaicToNVVMPasses();
  registerMosaicToReferencePasses();
  registerMosaicTargetPasses();

  using llvm::cl::desc;
  struct GpuOptions : PassPipelineOptions<GpuOptions> {
    Option<std::string> target{*this, "target", desc("The GPU"), llvm::cl::init("sm_90a")};
    Option<std::string> ptxas{*this, "ptxas", desc("The path of ptxas")};
    Option<std::string> libdevice{*this, "libdevice", desc("The path of libdevice.10.bc")};
  };
  PassPipelineRegistration<GpuOptions>(
      "mosaic-to-gpu", "Compile a Mosaic GPU module to a saved kernel",
      [](OpPassManager &passes, const GpuOptions &options) {
        addMosaicToGpu(passes, options.target, {options.ptxas, options.libdevice});
      });
  PassPipelineRegistration<>("mosaic-to-reference",
                             "Compile a Mosaic GPU module for reference execution",
                             addMosaicToReference);
}

void registerDialect(DialectRegistry &registry) { registry.insert<MosaicGPUDialect>(); }

llvm::Expected<std::string> compile(StringRef text, StringRef name, StringRef target,
                                    const Toolkit &toolkit, std::string &printed) {
  if (target != "cpu" && Architecture::named(target) == nullptr)
    return llvm::createStringError("error: Mosaic GPU kernels cannot be compiled for `" + target +
                                   "`. The targets are cpu, sm_80, sm_90a and sm_100a.");
  MLIRContext context(dialects(), MLIRContext::Threading::DISABLED);
  context.printOpOnDiagnostic(false);
  auto source = prepareSource(text, name, context);
  if (!source)
    return source.takeError();
  llvm::SourceMgr sources;
  sources.AddNewSourceBuffer(std::move(*source), llvm::SMLoc());

  std::string errors;
  const ScopedDiagnosticHandler handler(&context, [&](Diagnostic &diagnostic) {
    if (diagnostic.getSeverity() == DiagnosticSeverity::Remark) {
      printed += diagnostic.str() + "\n";
      return;
    }
    const std::string place = placeOf(diagnostic.getLocation());
    errors += (place.empty() ? name.str() : place) + ": error: " + diagnostic.str() + "\n";
    for (const Diagnostic &note : diagnostic.getNotes())
      errors += "  " + placeOf(note.getLocation()) + ": " + note.str() + "\n";
  });
  PassManager passes(&context);
  // The parser verifies the input, and `mosaic-legalize-for-llvm` what goes to LLVM.
  passes.enableVerifier(false);
  if (target == "cpu")
    addMosaicToReference(passes);
  else
    addMosaicToGpu(passes, target.str(), toolkit);
  const OwningOpRef<ModuleOp> module = parseSourceFile<ModuleOp>(sources, &context);
  if (!module || failed(passes.run(*module)))
    return llvm::createStringError(printed + StringRef(errors).rtrim());
  return module.get()->getAttrOfType<StringAttr>(kProgramAttr).str();
}

} // namespace tilewire::mosaic
