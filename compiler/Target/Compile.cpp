#include "compiler/Target/Compile.h"

#include "compiler/Conversion/Pipelines.h"
#include "compiler/Link/Guard.h"
#include "compiler/Target/Source.h"

#include "llvm/IR/Module.h"

#include "mlir/Dialect/LLVMIR/Transforms/Passes.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/Diagnostics.h"
#include "mlir/IR/Verifier.h"
#include "mlir/Interfaces/CallInterfaces.h"
#include "mlir/Parser/Parser.h"
#include "mlir/Pass/PassManager.h"
#include "mlir/Target/LLVMIR/Dialect/Builtin/BuiltinToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/LLVMIR/LLVMToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Export.h"
#include "llvm/Support/SourceMgr.h"

using namespace mlir;

namespace tilewire {
namespace {

const DialectRegistry &dialects() {
  static const DialectRegistry registry = [] {
    DialectRegistry all;
    registerDialects(all);
    registerBuiltinDialectTranslation(all);
    registerLLVMDialectTranslation(all);
    return all;
  }();
  return registry;
}

// The outermost call site is in the user's kernel, and the others may be in a wrapper.
Location outermostLine(Location location) {
  while (auto site = location->findInstanceOf<CallSiteLoc>())
    location = site.getCaller();
  if (auto line = location->findInstanceOf<FileLineColLoc>())
    return line;
  return UnknownLoc::get(location.getContext());
}

// Gives debug locations to the calls that the link step may have to name, and to nothing else. The
// lowering's own failures already hold their line.
LogicalResult keepLinesOfCalls(ModuleOp module) {
  auto isLinked = [](Operation *op) {
    auto call = dyn_cast<CallOpInterface>(op);
    auto callee = call ? dyn_cast<SymbolRefAttr>(call.getCallableForCallee()) : nullptr;
    return callee && !callee.getLeafReference().getValue().starts_with("tilewire_program_");
  };
  auto find = [&](Operation *op) { return WalkResult(failure(isLinked(op))); };
  if (!module.walk(find).wasInterrupted())
    return success();
  module.walk([&](Operation *op) {
    const bool keep = isLinked(op) || isa<FunctionOpInterface>(op);
    op->setLoc(keep ? outermostLine(op->getLoc()) : UnknownLoc::get(op->getContext()));
  });
  PassManager passes(module.getContext());
  passes.enableVerifier(false);
  passes.addPass(LLVM::createDIScopeForLLVMFuncOpPass());
  return passes.run(module);
}

class Compilation {
public:
  Compilation(StringRef name, const Target &target, const CompileOptions &options)
      : name(name), target(target), options(options),
        context(dialects(), MLIRContext::Threading::DISABLED), stream(diagnostics),
        handler(sources, &context, stream) {
    context.printOpOnDiagnostic(false);
  }

  llvm::Error run(StringRef source, llvm::LLVMContext &llvmContext, std::string &output) {
    auto buffer = prepareSource(source, name, context);
    if (!buffer)
      return buffer.takeError();
    sources.AddNewSourceBuffer(std::move(*buffer), llvm::SMLoc());
    const OwningOpRef<ModuleOp> module = parseSourceFile<ModuleOp>(sources, &context);
    if (!module || failed(lower(*module, buildTritonToVIRPipeline)))
      return takeDiagnostics();
    if (options.emit == Emit::VIR) {
      llvm::raw_string_ostream text(output);
      module.get().print(text);
      text << "\n";
      return llvm::Error::success();
    }
    if (failed(lower(*module, buildVIRToLLVMPipeline)) || failed(keepLinesOfCalls(*module)))
      return takeDiagnostics();
    return generateCode(*module, llvmContext, output);
  }

private:
  LogicalResult lower(ModuleOp module, void (*build)(OpPassManager &, const LoweringOptions &)) {
    PassManager passes(&context);
    build(
        passes,
        {.unit = target.unit, .fuseMultiplyAdd = options.fuseMultiplyAdd, .check = options.check});
    // Verifying once costs less than after every pass.
    passes.enableVerifier(false);
    return success(succeeded(passes.run(module)) && succeeded(verify(module)));
  }

  llvm::Error generateCode(ModuleOp module, llvm::LLVMContext &llvmContext, std::string &output) {
    CodeGenerator generator(target);
    module->setAttr("llvm.data_layout", StringAttr::get(&context, generator.dataLayout()));
    const std::unique_ptr<llvm::Module> translated =
        translateModuleToLLVMIR(module, llvmContext, name);
    if (!translated)
      return takeDiagnostics();
    if (llvm::Error error = generator.finalize(*translated, options.libraries))
      return error;
    output = generator.emit(*translated, options.emit);
    return llvm::Error::success();
  }

  llvm::Error takeDiagnostics() {
    if (diagnostics.empty())
      stream << name << ": error: the lowering failed";
    return llvm::createStringError(diagnostics);
  }

  StringRef name;
  const Target &target;
  const CompileOptions &options;
  MLIRContext context;
  llvm::SourceMgr sources;
  std::string diagnostics;
  llvm::raw_string_ostream stream;
  SourceMgrDiagnosticHandler handler;
};

} // namespace

llvm::Expected<std::string> compile(StringRef source, StringRef name, const Target &target,
                                    const CompileOptions &options) {
  std::string output;
  llvm::Error error = withGuardedContext(name, [&](llvm::LLVMContext &context) {
    return Compilation(name, target, options).run(source, context, output);
  });
  if (error)
    return error;
  return output;
}

} // namespace tilewire
