// Barriers in shared memory, and the claims of other clusters that end at one. They count threads,
// so a warpgroup's arrival is 128 of them, unless the barrier orders the tensor core.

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
  Emitter &emit = lowering.emit;
  const bool isWarp = op->getParentOfType<WarpMapOp>() != nullptr;
  Value arrives = emit.both(emit.integer(emit.getI1Type(), 1), lowering.scalar(op.getPredicate()));
  if (op.getOrdersTensorCore()) {
    if (lowering.architecture.capability < 100)
      return op.emitOpError() << "with `orders_tensor_core` needs hardware that "
                              << lowering.architecture.name << " does not have";
    // One thread speaks for all.
    fenceBeforeSync(emit);
    if (isWarp)
      emit.assemble("bar.warp.sync -1;", {});
    else
      lowering.syncWarpgroup();
    arrives = emit.both(arrives, lowering.leader(op));
  }
  const int64_t count = isWarp && !op.getOrdersTensorCore() ? kWarps : 1;
  emit.assemble("@$1 mbarrier.arrive.shared::cta.b64 _, [$0], " + Twine(count) + ";",
                {barrierAddress(lowering, op.getBarrier()), arrives});
  return verifyLocal(op);
}

// It follows the work of the thread that runs it, which is the leader that started that work.
LogicalResult lowerCommit(Lowering &lowering, Tcgen05CommitArriveOp op) {
  Emitter &emit = lowering.emit;
  Values operands{barrierAddress(lowering, op.getBarrier())};
  if (op.getCollective())
    operands.push_back(emit.resize(
        emit.make<LLVM::ShlOp>(emit.i32(3), emit.masked(rankInCluster(lowering, {}), ~1)),
        emit.getI16Type()));
  emit.when(lowering.leader(op), [&] {
    emit.assemble("tcgen05.commit" + tensorGroup(lowering) +
                      ".mbarrier::arrive::one.shared::cluster" +
                      (op.getCollective() ? ".multicast::cluster.b64 [$0], $1;" : ".b64 [$0];"),
                  operands);
  });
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

FailureOr<Value> answerAddress(Lowering &lowering, Operation *op) {
  const Reference answer = lowering.reference(op->getOperand(0));
  if (answer.view.isTransformed() || answer.view.axes.digits[0].stride != 1 ||
      answer.view.alignment() % 16 != 0)
    return op->emitOpError("needs 16 consecutive bytes that start at a multiple of 16");
  return lowering.emit.addressOf(linearPointer(lowering.emit, answer));
}

LogicalResult lowerCancellation(Lowering &lowering, TryClusterCancelOp op) {
  Emitter &emit = lowering.emit;
  if (spaceOf(op.getBarrier().getType()) != Space::Shared)
    return notLowered(op, "on a barrier outside the block's own SMEM");
  const FailureOr<Value> answer = answerAddress(lowering, op);
  if (failed(answer))
    return failure();
  // The other warps may still be reading the last answer.
  if (!op->getParentOfType<WarpMapOp>())
    lowering.syncWarpgroup();
  emit.assemble("@$2 clusterlaunchcontrol.try_cancel.async.shared::cta.mbarrier::complete_tx::bytes"
                ".multicast::cluster::all.b128 [$0], [$1];",
                {*answer, barrierAddress(lowering, op.getBarrier()),
                 emit.both(lowering.leader(op), lowering.scalar(op.getPredicate()))});
  return success();
}

// If nothing was claimed, the coordinates are 0.
LogicalResult lowerAnswer(Lowering &lowering, QueryClusterCancelOp op) {
  const FailureOr<Value> answer = answerAddress(lowering, op);
  if (failed(answer))
    return failure();
  const Values parts = lowering.emit.assemble(
      "{\n.reg .b128 answer;\nld.shared.b128 answer, [$4];\n"
      "clusterlaunchcontrol.query_cancel.is_canceled.pred.b128 $3, answer;\n"
      "mov.b32 $0, 0;\nmov.b32 $1, 0;\nmov.b32 $2, 0;\n"
      "@$3 clusterlaunchcontrol.query_cancel.get_first_ctaid.v4.b32.b128 {$0, $1, $2, _}, answer;"
      "\n}",
      *answer, op.getResultTypes());
  for (const auto [result, part] : llvm::zip(op.getResults(), parts))
    lowering.define(result, {part});
  return success();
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
      ruleFor<Tcgen05CommitArriveOp, lowerCommit>(),
      ruleFor<TryClusterCancelOp, lowerCancellation>(),
      ruleFor<QueryClusterCancelOp, lowerAnswer>(),
      {"gpu.barrier", lowerBlockBarrier},
  });
  return kRules;
}

} // namespace tilewire::mosaic::ptx
