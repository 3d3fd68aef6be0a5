#include "compiler/Target/Mosaic/Compile.h"

#include "compiler/Dialect/MosaicGPU/MosaicGPU.h"
#include "compiler/Import/Dialects.h"
#include "compiler/Import/Source.h"
#include "compiler/Target/Mosaic/Kernel.h"
#include "compiler/Target/MosaicPTX/Compile.h"

#include "mlir/Parser/Parser.h"
#include "llvm/Support/SourceMgr.h"

using namespace mlir;

namespace tilewire::mosaic {

void registerDialect(DialectRegistry &registry) { registry.insert<MosaicGPUDialect>(); }

llvm::Expected<std::string> compile(StringRef text, StringRef name, StringRef target,
                                    const Toolkit &toolkit) {
  const auto *gpu = std::ranges::find(ptx::kArchitectures, target, &ptx::Architecture::name);
  if (target != "cpu" && gpu == ptx::kArchitectures.end())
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
    const std::string place = placeOf(diagnostic.getLocation());
    errors += (place.empty() ? name.str() : place) + ": error: " + diagnostic.str() + "\n";
    for (const Diagnostic &note : diagnostic.getNotes())
      errors += "  " + placeOf(note.getLocation()) + ": " + note.str() + "\n";
  });
  if (const OwningOpRef<ModuleOp> module = parseSourceFile<ModuleOp>(sources, &context)) {
    FailureOr<Kernel> kernel = extractKernel(*module);
    FailureOr<std::string> program = failure();
    if (succeeded(kernel) && target != "cpu")
      program = ptx::compileKernel(*kernel, *gpu, toolkit);
    else if (succeeded(kernel) && succeeded(raiseAssembly(*kernel)) &&
             succeeded(placeMemory(*kernel)))
      program = writeProgram(*kernel);
    if (succeeded(program))
      return *program;
  }
  return llvm::createStringError(StringRef(errors).rtrim());
}

} // namespace tilewire::mosaic
