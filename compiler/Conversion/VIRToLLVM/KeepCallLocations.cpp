// Debug locations slow LLVM down, and only an error about a linked call needs one. The failures
// that the lowering itself adds to a kernel already hold their line as text.

#include "compiler/Conversion/VIRToLLVM/Passes.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/LLVMIR/Transforms/Passes.h"
#include "mlir/Pass/PassManager.h"

using namespace mlir;

namespace tilewire {

// The outermost call site is in the user's kernel, and the others may be in a wrapper.
static Location outermostLine(Location location) {
  while (auto site = location->findInstanceOf<CallSiteLoc>())
    location = site.getCaller();
  if (auto line = location->findInstanceOf<FileLineColLoc>())
    return line;
  return UnknownLoc::get(location.getContext());
}

static bool isLinkedCall(Operation *op) {
  auto call = dyn_cast<LLVM::CallOp>(op);
  return call && call.getCallee() && !call.getCallee()->starts_with("tilewire_program_");
}

#define GEN_PASS_DEF_KEEPCALLLOCATIONS
#include "compiler/Conversion/VIRToLLVM/Passes.h.inc"

struct KeepCallLocations : impl::KeepCallLocationsBase<KeepCallLocations> {
  void runOnOperation() override {
    ModuleOp module = getOperation();
    auto find = [](Operation *op) { return WalkResult(failure(isLinkedCall(op))); };
    if (!module.walk(find).wasInterrupted())
      return;
    module.walk([&](Operation *op) {
      const bool keep = isLinkedCall(op) || isa<LLVM::LLVMFuncOp>(op);
      op->setLoc(keep ? outermostLine(op->getLoc()) : UnknownLoc::get(&getContext()));
    });
    OpPassManager addScopes(ModuleOp::getOperationName());
    addScopes.addPass(LLVM::createDIScopeForLLVMFuncOpPass());
    if (failed(runPipeline(addScopes, module)))
      signalPassFailure();
  }
};

} // namespace tilewire
