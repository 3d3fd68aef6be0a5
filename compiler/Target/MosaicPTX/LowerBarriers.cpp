// Barriers in shared memory. They count threads, so a warpgroup's arrival is 128 of them, unless
// the barrier orders the tensor core.

#include "compiler/Target/MosaicPTX/Lowering.h"

using namespace mlir;

namespace tilewire::mosaic::ptx {
namespace {

constexpr int64_t kMaxArrivals = (1 << 20) - 1;

Value barrierAddress(Lowering &lowering, Value barrier) {
  return lowering.emit.addressOf(linearPointer(lowering.emit, lowering.reference(barrier)));
}

LogicalResult verifyLocal(Operation *op) {
  return spaceOf(op->getOperand(0).getType()) == Space::Shared
             ? success()
             : notLowered(op, "on a barrier outside the block's own SMEM");
}

LogicalResult lowerInitialization(Lowering &lowering, InitializeBarrierOp op) {
  Emitter &emit = lowering.emit;
  const int64_t each = op.getOrdersTensorCore() ? 1 : kThreads;
  if (std::cmp_greater(op.getArrivalCount(), kMaxArrivals / each) ||
      op.getNumBarriers() > kMaxSharedBytes / 8)
    return op.emitOpError("has too many barriers, or more arrivals than one can count");
  const Value first = emit.addressOf(lowering.scalar(op.getBasePointer()));
  const Value isFirstThread = emit.equals(lowering.thread, 0);
  for (int64_t index = 0; index < op.getNumBarriers(); ++index)
    emit.assemble(
        "@$0 mbarrier.init.shared::cta.b64 [$1], $2;",
        {isFirstThread, emit.add(first, 8 * index), emit.i32(op.getArrivalCount() * each)});
  return success();
}

LogicalResult lowerArrival(Lowering &lowering, ArriveOp op) {
  if (op.getOrdersTensorCore())
    return notLowered(op, "with `orders_tensor_core`");
  const int64_t count = op->getParentOfType<WarpMapOp>() ? kWarps : 1;
  lowering.emit.assemble("mbarrier.arrive.shared::cta.b64 _, [$0], " + Twine(count) + ";",
                         barrierAddress(lowering, op.getBarrier()));
  return verifyLocal(op);
}

// The threads share out the bytes if they can, since that needs no leader.
LogicalResult lowerExpectation(Lowering &lowering, ArriveExpectTxOp op) {
  Emitter &emit = lowering.emit;
  const Value barrier = barrierAddress(lowering, op.getBarrier());
  const bool isWarp = op->getParentOfType<WarpMapOp>() != nullptr;
  const int64_t threads = isWarp ? kLanes : kThreads;
  Value bytes = op.getBytes() ? lowering.scalar(op.getBytes()) : emit.i32(*op.getExpectTx());
  if ((op.getBytes() ? knownMultiple(op.getBytes()) : *op.getExpectTx()) % threads == 0)
    bytes = emit.shiftedRight(bytes, llvm::Log2_64(threads));
  else
    bytes = emit.make<LLVM::SelectOp>(lowering.leader(op), bytes, emit.i32(0));
  if (isWarp)
    emit.assemble("mbarrier.arrive.shared::cta.b64 _, [$0], 3;", barrier);
  emit.assemble("mbarrier.arrive.expect_tx.shared::cta.b64 _, [$0], $1;", {barrier, bytes});
  return verifyLocal(op);
}

LogicalResult lowerWait(Lowering &lowering, WaitOp op) {
  Emitter &emit = lowering.emit;
  emit.assemble("{\n.reg .pred ended;\nagain:\n"
                "mbarrier.try_wait.parity.shared::cta.b64 ended, [$0], $1;\n@!ended bra again;\n}",
                {barrierAddress(lowering, op.getBarrier()),
                 emit.make<LLVM::ZExtOp>(emit.getI32Type(), lowering.scalar(op.getParity()))});
  return verifyLocal(op);
}

LogicalResult lowerBlockBarrier(Lowering &lowering, Operation *) {
  lowering.emit.assemble("bar.sync 0;", {});
  return success();
}

} // namespace

ArrayRef<Rule> barrierRules() {
  static constexpr auto kRules = std::to_array<Rule>({
      ruleFor<InitializeBarrierOp, lowerInitialization>(),
      ruleFor<ArriveOp, lowerArrival>(),
      ruleFor<ArriveExpectTxOp, lowerExpectation>(),
      ruleFor<WaitOp, lowerWait>(),
      {"gpu.barrier", lowerBlockBarrier},
  });
  return kRules;
}

} // namespace tilewire::mosaic::ptx
