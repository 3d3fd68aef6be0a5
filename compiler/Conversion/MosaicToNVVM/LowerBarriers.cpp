// Barriers in shared memory, and the claims of other clusters that end at one. They count threads,
// so a warpgroup's arrival is 128 of them, unless the barrier orders the tensor core.

#include "compiler/Conversion/MosaicToNVVM/Emitter.h"

#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"

using namespace mlir;

namespace tilewire::mosaic {
namespace {

constexpr int64_t kMaxArrivals = (1 << 20) - 1;

LogicalResult lowerInitialization(Emitter &emit, InitializeBarrierOp op) {
  const int64_t each = op.getOrdersTensorCore() ? 1 : kThreads;
  if (std::cmp_greater(op.getArrivalCount(), kMaxArrivals / each) ||
      op.getNumBarriers() > kMaxSharedBytes / 8)
    return op.emitOpError("has too many barriers, or more arrivals than one can count");
  const Value first = emit.addressOf(emit.scalar(op.getBasePointer()));
  const Value isFirstThread = emit.equals(emit.thread, 0);
  for (int64_t index = 0; index < op.getNumBarriers(); ++index)
    emit.assemble(
        "@$0 mbarrier.init.shared::cta.b64 [$1], $2;",
        {isFirstThread, emit.add(first, 8 * index), emit.i32(op.getArrivalCount() * each)});
  return success();
}

LogicalResult lowerArrival(Emitter &emit, ArriveOp op) {
  Value arrives = emit.both(emit.integer(emit.getI1Type(), 1), emit.scalar(op.getPredicate()));
  if (op.getOrdersTensorCore()) {
    if (emit.architecture.capability < 100)
      return op.emitOpError() << "with `orders_tensor_core` needs hardware that "
                              << emit.architecture.name << " does not have";
    // One thread speaks for all.
    fenceBeforeSync(emit);
    if (emit.isInWarpMap())
      emit.assemble("bar.warp.sync -1;", {});
    emit.syncWarpgroup();
    arrives = emit.both(arrives, emit.leader());
  }
  const int64_t count = emit.isInWarpMap() && !op.getOrdersTensorCore() ? kWarps : 1;
  emit.assemble("@$1 mbarrier.arrive.shared::cta.b64 _, [$0], " + Twine(count) + ";",
                {emit.sharedAddress(op.getBarrier()), arrives});
  return success();
}

// A commit waits only for its own thread's work, so the leader that started the work runs it.
LogicalResult lowerCommit(Emitter &emit, Tcgen05CommitArriveOp op) {
  Values operands{emit.sharedAddress(op.getBarrier())};
  if (op.getCollective())
    operands.push_back(
        emit.resize(emit.make<LLVM::ShlOp>(emit.i32(3), emit.masked(rankInCluster(emit, {}), ~1)),
                    emit.getI16Type()));
  emit.when(emit.leader(), [&] {
    emit.assemble("tcgen05.commit" + tensorGroup(emit) + ".mbarrier::arrive::one.shared::cluster" +
                      (op.getCollective() ? ".multicast::cluster.b64 [$0], $1;" : ".b64 [$0];"),
                  operands);
  });
  return success();
}

// The threads share out the bytes if they can, since that needs no leader.
LogicalResult lowerExpectation(Emitter &emit, ArriveExpectTxOp op) {
  const Value barrier = emit.sharedAddress(op.getBarrier());
  const int64_t threads = emit.isInWarpMap() ? kLanes : kThreads;
  Value bytes = op.getBytes() ? emit.scalar(op.getBytes()) : emit.i32(*op.getExpectTx());
  if ((op.getBytes() ? knownMultiple(op.getBytes()) : *op.getExpectTx()) % threads == 0)
    bytes = emit.shiftedRight(bytes, llvm::Log2_64(threads));
  else
    bytes = emit.make<LLVM::SelectOp>(emit.leader(), bytes, emit.i32(0));
  if (emit.isInWarpMap())
    emit.assemble("mbarrier.arrive.shared::cta.b64 _, [$0], 3;", barrier);
  emit.assemble("mbarrier.arrive.expect_tx.shared::cta.b64 _, [$0], $1;", {barrier, bytes});
  return success();
}

void awaitPhase(Emitter &emit, Value barrier, Value parity) {
  emit.assemble("{\n.reg .pred ended;\nagain:\n"
                "mbarrier.try_wait.parity.shared::cta.b64 ended, [$0], $1;\n@!ended bra again;\n}",
                {barrier, parity});
}

LogicalResult lowerWait(Emitter &emit, WaitOp op) {
  awaitPhase(emit, emit.sharedAddress(op.getBarrier()),
             emit.make<LLVM::ZExtOp>(emit.getI32Type(), emit.scalar(op.getParity())));
  return success();
}

// This leaves out the hint of how long a thread may sleep, with which a wait ends later.
LogicalResult lowerThreadWait(Emitter &emit, NVVM::MBarrierTryWaitParityOp op) {
  Value barrier = emit.scalar(op.getAddr());
  if (const Type shared = LLVM::LLVMPointerType::get(op.getContext(), 3);
      barrier.getType() != shared)
    barrier = emit.make<LLVM::AddrSpaceCastOp>(shared, barrier);
  awaitPhase(emit, emit.addressOf(barrier), emit.scalar(op.getPhase()));
  return success();
}

FailureOr<Value> answerAddress(Emitter &emit, Operation *op) {
  const View answer = View::of(op->getOperand(0));
  if (answer.isTransformed() || answer.axes.digits[0].stride != 1 || answer.alignment() % 16 != 0)
    return op->emitOpError("needs 16 consecutive bytes that start at a multiple of 16");
  return emit.sharedAddress(op->getOperand(0));
}

LogicalResult lowerCancellation(Emitter &emit, TryClusterCancelOp op) {
  const FailureOr<Value> answer = answerAddress(emit, op);
  if (failed(answer))
    return failure();
  // The other warps may still be reading the last answer.
  emit.syncWarpgroup();
  emit.assemble("@$2 clusterlaunchcontrol.try_cancel.async.shared::cta.mbarrier::complete_tx::bytes"
                ".multicast::cluster::all.b128 [$0], [$1];",
                {*answer, emit.sharedAddress(op.getBarrier()),
                 emit.both(emit.leader(), emit.scalar(op.getPredicate()))});
  return success();
}

// If nothing was claimed, the coordinates are 0.
LogicalResult lowerAnswer(Emitter &emit, QueryClusterCancelOp op) {
  const FailureOr<Value> answer = answerAddress(emit, op);
  if (failed(answer))
    return failure();
  const Values parts = emit.assemble(
      "{\n.reg .b128 answer;\nld.shared.b128 answer, [$4];\n"
      "clusterlaunchcontrol.query_cancel.is_canceled.pred.b128 $3, answer;\n"
      "mov.b32 $0, 0;\nmov.b32 $1, 0;\nmov.b32 $2, 0;\n"
      "@$3 clusterlaunchcontrol.query_cancel.get_first_ctaid.v4.b32.b128 {$0, $1, $2, _}, answer;"
      "\n}",
      *answer, op.getResultTypes());
  for (const auto [result, part] : llvm::zip(op.getResults(), parts))
    emit.define(result, {part});
  return success();
}

LogicalResult lowerBlockBarrier(Emitter &emit, gpu::BarrierOp) {
  emit.assemble("bar.sync 0;", {});
  return success();
}

} // namespace

Operation *nextEffect(Operation *op) {
  do
    op = op->getNextNode();
  while (op != nullptr && isPure(op));
  return op;
}

bool syncsWarpgroup(Operation *op) {
  auto barrier = dyn_cast_if_present<LLVM::InlineAsmOp>(op);
  return barrier && barrier.getAsmString() == "bar.sync $0, 128;";
}

void addBarrierRules(Rules &rules) {
  rules.add(lowerInitialization, lowerArrival, lowerExpectation, lowerWait, lowerThreadWait,
            lowerCommit, lowerCancellation, lowerAnswer, lowerBlockBarrier);
}

} // namespace tilewire::mosaic
