#include "compiler/Target/MosaicPTX/Peers.h"

#include "compiler/Target/MosaicPTX/Origins.h"
#include "compiler/Target/MosaicPTX/Traps.h"

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"

using namespace mlir;

namespace tilewire::mosaic::ptx {
namespace {

constexpr const char *kNoSuchPe = "names PE {}, which the job does not have";

bool isMultimem(Operation *op) {
  if (auto assembly = dyn_cast<LLVM::InlineAsmOp>(op))
    return assembly.getAsmString().contains("multimem.");
  if (auto store = dyn_cast<VectorStoreOp>(op))
    return store.getMultimem();
  return isa<MultimemLoadReduceOp>(op);
}

bool hasType(Operation *call, TypeRange operands, Type result) {
  return call->getOperandTypes() == operands && call->getResultTypes() == TypeRange(result);
}

LogicalResult lowerPeerCall(Lowering &lowering, Operation *op) {
  const Type number = lowering.emit.getI32Type();
  const Type pointer = lowering.emit.getType<LLVM::LLVMPointerType>();
  const StringRef callee = calleeOf(op);
  Value result;
  if ((callee == "nvshmem_my_pe" || callee == "nvshmem_n_pes") && hasType(op, {}, number)) {
    lowering.job.needPes(1);
    result = lowering.given(callee == "nvshmem_my_pe" ? Given::Pe : Given::Pes);
  } else if (callee == kPeerPointerCall && hasType(op, {pointer, number}, pointer)) {
    if (failed(requireSymmetric(lowering, op, op->getOperand(0))) ||
        failed(verifyPe(lowering, op, op->getOperand(1))))
      return failure();
    result = pointerOnPe(lowering, lowering.scalar(op->getOperand(0)),
                         checkedPe(lowering, op, op->getOperand(1)));
  } else if (callee == kMulticastPointerCall && hasType(op, {number, pointer}, pointer)) {
    if (getConstantIntValue(op->getOperand(0)) != 0)
      return op->emitOpError("can multicast only to the world, which is the constant team 0");
    result = lowering.scalar(op->getOperand(1));
  } else {
    return notLowered(op, "of `" + callee + "` with these types");
  }
  lowering.define(op->getResult(0), {result});
  return success();
}

} // namespace

LogicalResult requireSymmetric(Lowering &lowering, Operation *op, Value pointer) {
  const Origin origin = Origin::of(pointer, lowering.kernel);
  if (origin.isElsewhere)
    return op->emitOpError("reaches other PEs, and so needs a place in a parameter of the kernel");
  if (origin.isOnPeer || (origin.isMulticast && !isMultimem(op)))
    return op->emitOpError("reaches other PEs, and so needs a place in this PE's own memory");
  lowering.job.symmetric.insert(origin.parameters.begin(), origin.parameters.end());
  lowering.job.needPes(1);
  return success();
}

LogicalResult verifyPe(Lowering &lowering, Operation *op, Value pe, Value predicate) {
  if (op->getBlock() == lowering.kernel.body && !predicate)
    lowering.job.needPes(getConstantIntValue(pe).value_or(0) + 1);
  return verifyLimits(op, Limit{pe, kNoSuchPe, 0});
}

Value checkedPe(Lowering &lowering, Operation *op, Value pe, Value predicate) {
  const Value isOutside = lowering.emit.make<LLVM::ICmpOp>(
      LLVM::ICmpPredicate::uge, lowering.scalar(pe), lowering.given(Given::Pes));
  trapIf(lowering, op, lowering.emit.both(isOutside, lowering.scalar(predicate)),
         lowering.scalar(pe), kNoSuchPe);
  return lowering.scalar(pe);
}

Value pointerOnPe(Lowering &lowering, Value pointer, Value pe) {
  Emitter &emit = lowering.emit;
  const Value steps =
      emit.resize(emit.make<LLVM::SubOp>(pe, lowering.given(Given::Pe)), emit.getI64Type());
  return emit.advance(pointer, emit.make<LLVM::MulOp>(steps, lowering.given(Given::HeapStride)));
}

void forEachPe(Lowering &lowering, function_ref<void(Value)> body) {
  Emitter &emit = lowering.emit;
  const Value own = lowering.given(Given::Pe);
  const Value count = lowering.given(Given::Pes);
  const OpBuilder::InsertionGuard guard(emit);
  auto loop = scf::ForOp::create(emit, own, emit.add(own, count), emit.i32(1));
  emit.setInsertionPointToStart(loop.getBody());
  const Value turn = loop.getInductionVar();
  body(emit.make<LLVM::UMinOp>(turn, emit.make<LLVM::SubOp>(turn, count)));
}

LogicalResult verifyMulticastUses(const Kernel &kernel) {
  const auto findCall = [](Operation *op) {
    return WalkResult(failure(calleeOf(op) == kMulticastPointerCall));
  };
  const auto verifyUse = [&](Operation *op) -> WalkResult {
    if (op->getNumRegions() != 0 || op->hasTrait<OpTrait::IsTerminator>() ||
        isMemoryEffectFree(op) || isMultimem(op) ||
        llvm::none_of(op->getOperands(), [&](Value operand) {
          return isa<MemRefType, LLVM::LLVMPointerType>(operand.getType()) &&
                 Origin::of(operand, kernel).isMulticast;
        }))
      return success();
    return op->emitOpError("is given a multicast pointer, which only a multimem operation can use");
  };
  return failure(kernel.body->walk(findCall).wasInterrupted() &&
                 kernel.body->walk(verifyUse).wasInterrupted());
}

ArrayRef<Rule> peerRules() {
  static constexpr std::array kRules{Rule{"llvm.call func.call", lowerPeerCall}};
  return kRules;
}

} // namespace tilewire::mosaic::ptx
