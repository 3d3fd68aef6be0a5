// Refuses the `vir` that verifies but has no lowering. Only code written by hand has any.

#include "compiler/Conversion/VIRToLLVM/Passes.h"
#include "compiler/Dialect/VIR/IR/VIR.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

using namespace mlir;

namespace tilewire {

static bool isKernel(Operation *op) { return op && op->hasAttr(vir::kKernelAttribute); }

static LogicalResult checkVector(Operation *op, vir::VecType type) {
  Type element = type.getElementType();
  if (!op->getParentOfType<vir::SetVLOp>())
    return emitError(op->getLoc()) << type << " has no length outside `vir.set_vl`";
  bool accessed = !isMemoryEffectFree(op) && op->hasTrait<vir::InsideSetVL>();
  Type moved = accessed ? getElementTypeOrSelf(op->getNumResults() == 1 ? op->getResultTypes()[0]
                                                                        : op->getOperandTypes()[0])
                        : element;
  if (type.getRank() != 1 || !element.isIntOrFloat() || element.getIntOrFloatBitWidth() > 64 ||
      (accessed && (!moved.isIntOrFloat() || moved.getIntOrFloatBitWidth() % 8 != 0)))
    return emitError(op->getLoc()) << type << " is not supported here: expected `?` integers or "
                                   << "floats of up to 64 bits, and whole bytes in memory";
  return success();
}

static LogicalResult checkSupported(Operation *op) {
  if (isa<vir::AllocOp, vir::ProgramIdOp, vir::NumProgramsOp>(op) &&
      !isKernel(op->getParentOfType<func::FuncOp>()))
    return op->emitOpError("expected to be inside a function with the attribute `vir.kernel`");
  if (auto function = dyn_cast<func::FuncOp>(op); function && isKernel(op)) {
    auto isScalar = [](Type type) { return type.isIntOrFloat() || vir::isPointer(type); };
    if (function.isExternal() || function.getNumResults() != 0 ||
        !llvm::all_of(function.getArgumentTypes(), isScalar))
      return emitError(op->getLoc(), "a kernel has a body, takes numbers and `!llvm.ptr`, and "
                                     "returns nothing");
  }
  if (op->getNumSuccessors() != 0 && op->getParentOfType<vir::SetVLOp>())
    return op->emitOpError("is not supported inside `vir.set_vl`; use `scf`");
  for (TypeRange types : {TypeRange(op->getOperandTypes()), TypeRange(op->getResultTypes())})
    for (Type type : types)
      if (auto vector = dyn_cast<vir::VecType>(type); vector && failed(checkVector(op, vector)))
        return failure();
  return success();
}

#define GEN_PASS_DEF_CHECKVIR
#include "compiler/Conversion/VIRToLLVM/Passes.h.inc"

struct CheckVIR : impl::CheckVIRBase<CheckVIR> {
  void runOnOperation() override {
    auto check = [](Operation *op) -> WalkResult { return checkSupported(op); };
    if (getOperation().walk(check).wasInterrupted())
      signalPassFailure();
  }
};

} // namespace tilewire
