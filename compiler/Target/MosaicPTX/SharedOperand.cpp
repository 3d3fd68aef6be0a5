#include "compiler/Target/MosaicPTX/SharedOperand.h"

using namespace mlir;

namespace tilewire::mosaic::ptx {

FailureOr<SharedOperand> SharedOperand::of(Lowering &lowering, OpOperand &operand) {
  Emitter &emit = lowering.emit;
  const Reference ref = lowering.reference(operand.get());
  llvm::Expected<OperandPlan> plan = planOperand(operand, ref.view);
  if (!plan)
    return operand.getOwner()->emitOpError()
           << "cannot read `" << std::array{"source", "a", "b"}[operand.getOperandNumber()]
           << "`: " << llvm::toString(plan.takeError());
  const Value address =
      emit.shiftedRight(emit.masked(emit.addressOf(linearPointer(emit, ref)), 0x3ffff), 4);
  return SharedOperand{ref.view, *plan,
                       emit.add(emit.make<LLVM::ZExtOp>(emit.getI64Type(), address),
                                static_cast<int64_t>(plan->descriptor))};
}

Value SharedOperand::at(Emitter &emit, int64_t row, int64_t column) const {
  const auto &axes = view.axes.digits;
  return emit.add(first, view.bytesTo(row * axes[0].stride + column * axes[1].stride) / 16);
}

} // namespace tilewire::mosaic::ptx
