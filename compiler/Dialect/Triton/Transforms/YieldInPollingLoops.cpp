// A program may wait for one that has not started, or that shares its thread. A `while` loop that
// can see other programs' writes therefore gives way each time that it goes round.

#include "compiler/Dialect/Triton/Transforms/Passes.h"

#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;

namespace tilewire::tt {

static bool isInvariant(Value value, scf::WhileOp loop, unsigned depth = 0) {
  constexpr unsigned kMaxDepth = 8;
  if (!loop->isAncestor(value.getParentBlock()->getParentOp()))
    return true;
  Operation *op = value.getDefiningOp();
  return op && depth < kMaxDepth && op->getNumRegions() == 0 && isMemoryEffectFree(op) &&
         llvm::all_of(op->getOperands(), [&](Value v) { return isInvariant(v, loop, depth + 1); });
}

// The loop's condition, as far as it comes from memory.
static bool decidesByPolling(scf::WhileOp loop) {
  SmallVector<Value> pending = {loop.getConditionOp().getCondition()};
  DenseSet<Value> seen;
  while (!pending.empty()) {
    Value value = pending.pop_back_val();
    if (!seen.insert(value).second || !loop->isAncestor(value.getParentBlock()->getParentOp()))
      continue;
    if (auto argument = dyn_cast<BlockArgument>(value)) {
      if (argument.getOwner() == loop.getBeforeBody())
        pending.push_back(loop.getYieldOp().getOperand(argument.getArgNumber()));
      else if (argument.getOwner() == loop.getAfterBody())
        pending.push_back(loop.getConditionOp().getArgs()[argument.getArgNumber()]);
      continue;
    }
    // A plain load that moves through memory is a search, not a poll.
    WalkResult result = value.getDefiningOp()->walk([&](Operation *op) {
      llvm::append_range(pending, op->getOperands());
      auto load = dyn_cast<LoadOp>(op);
      auto call = dyn_cast<ExternElementwiseOp>(op);
      bool polls = isa<AtomicRMWOp, AtomicCASOp, AtomicLoadOp>(op) || (call && !call.getPure()) ||
                   (load && (load.getIsVolatile() || isInvariant(load.getPtr(), loop)));
      return polls ? WalkResult::interrupt() : WalkResult::advance();
    });
    if (result.wasInterrupted())
      return true;
  }
  return false;
}

#define GEN_PASS_DEF_YIELDINPOLLINGLOOPS
#include "compiler/Dialect/Triton/Transforms/Passes.h.inc"

struct YieldInPollingLoops : impl::YieldInPollingLoopsBase<YieldInPollingLoops> {
  void runOnOperation() override {
    for (FuncOp kernel : getOperation().getOps<FuncOp>())
      kernel.walk([](scf::WhileOp loop) {
        auto builder = OpBuilder::atBlockBegin(loop.getAfterBody());
        if (decidesByPolling(loop))
          YieldProgramOp::create(builder, loop.getLoc());
      });
  }
};

} // namespace tilewire::tt
