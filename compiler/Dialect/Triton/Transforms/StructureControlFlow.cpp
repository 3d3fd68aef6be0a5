// Turns early returns into branches of `scf.if`, and inlines calls, so that a kernel is one block
// of nested structured operations. `noinline` is only a hint about code size.

#include "compiler/Dialect/Triton/Transforms/Passes.h"

#include "mlir/Conversion/ControlFlowToSCF/ControlFlowToSCF.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/UB/IR/UBOps.h"
#include "mlir/IR/Dominance.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/IR/PatternMatch.h"
#include "mlir/Transforms/RegionUtils.h"

using namespace mlir;

namespace tilewire::tt {

static constexpr int64_t kMaxInlinedOperations = 500'000;

static LogicalResult liftBranches(FuncOp function) {
  IRRewriter rewriter(function.getContext());
  (void)eraseUnreachableBlocks(rewriter, function->getRegions());
  ControlFlowToSCFTransformation transformation;
  WalkResult result = function.walk([&](Operation *op) {
    for (Region &region : op->getRegions()) {
      DominanceInfo dominance;
      if (region.getBlocks().size() > 1 &&
          failed(transformCFGToSCF(region, transformation, dominance)))
        return WalkResult::interrupt();
    }
    return WalkResult::advance();
  });
  return failure(result.wasInterrupted());
}

// Lifting joins the paths of a branch through a switch.
static void switchToBranches(RewriterBase &rewriter, scf::IndexSwitchOp op) {
  Location loc = op.getLoc();
  Value selector = op.getArg().getDefiningOp()->getOperand(0);
  Block *otherwise = &op.getDefaultBlock();
  for (auto [value, region] : llvm::zip(op.getCases(), op.getCaseRegions())) {
    Block *outer = rewriter.createBlock(&op.getDefaultRegion());
    Value chosen =
        arith::CmpIOp::create(rewriter, loc, arith::CmpIPredicate::eq, selector,
                              createSplatConstant(rewriter, loc, selector.getType(), value));
    auto branch = scf::IfOp::create(rewriter, loc, op.getResultTypes(), chosen, false, false);
    scf::YieldOp::create(rewriter, loc, branch.getResults());
    branch.getThenRegion().takeBody(region);
    otherwise->moveBefore(&branch.getElseRegion(), branch.getElseRegion().end());
    otherwise = outer;
  }
  Operation *yield = otherwise->getTerminator();
  rewriter.inlineBlockBefore(otherwise, op);
  rewriter.replaceOp(op, yield->getOperands());
  rewriter.eraseOp(yield);
}

// A branch in a combiner or a mapped function would keep it from being vectorised. Arithmetic never
// traps here, so both sides can run.
static void branchToSelects(RewriterBase &rewriter, scf::IfOp op) {
  auto isArithmetic = [](Operation &inner) {
    return inner.getNumRegions() == 0 && isMemoryEffectFree(&inner);
  };
  if (op.getNumResults() == 0 || !llvm::all_of(*op.thenBlock(), isArithmetic) ||
      !llvm::all_of(*op.elseBlock(), isArithmetic))
    return;
  for (Block *block : {op.thenBlock(), op.elseBlock()})
    for (Operation &inner : llvm::make_early_inc_range(block->without_terminator()))
      inner.moveBefore(op);
  rewriter.setInsertionPoint(op);
  SmallVector<Value> results;
  for (auto [yes, no] : llvm::zip(op.thenYield().getOperands(), op.elseYield().getOperands()))
    results.push_back(arith::SelectOp::create(rewriter, op.getLoc(), op.getCondition(), yes, no));
  rewriter.replaceOp(op, results);
}

static void simplify(FuncOp kernel) {
  IRRewriter rewriter(kernel.getContext());
  kernel.walk([&](scf::IndexSwitchOp op) { switchToBranches(rewriter, op); });
  kernel.walk([&](Operation *op) {
    rewriter.setInsertionPoint(op);
    if (isa<LLVM::AssumeOp, GridDependencyWaitOp, GridDependencyLaunchDependentsOp>(op)) {
      rewriter.eraseOp(op);
    } else if (isa<ub::PoisonOp>(op)) {
      rewriter.replaceOp(op,
                         createSplatConstant(rewriter, op->getLoc(), op->getResultTypes()[0], 0));
    } else if (auto branch = dyn_cast<scf::IfOp>(op)) {
      if (op->getParentOfType<ReduceOp>() || op->getParentOfType<ScanOp>() ||
          op->getParentOfType<MapElementwiseOp>())
        branchToSelects(rewriter, branch);
    }
  });
}

static LogicalResult inlineCalls(FuncOp kernel, const SymbolTable &symbols) {
  SmallVector<CallOp> calls;
  kernel.walk([&](CallOp call) { calls.push_back(call); });
  int64_t inlined = 0;
  while (!calls.empty()) {
    CallOp call = calls.pop_back_val();
    auto callee = symbols.lookup<FuncOp>(call.getCallee());
    callee.walk([&](Operation *) { ++inlined; });
    if (inlined > kMaxInlinedOperations)
      return emitError(call.getLoc())
             << "the kernel's calls inline to over " << kMaxInlinedOperations << " operations";
    Block &body = callee.getBody().front();
    IRMapping mapping;
    mapping.map(body.getArguments(), call.getArgs());
    OpBuilder builder(call);
    for (Operation &op : body.without_terminator())
      builder.clone(op, mapping)->walk([&](CallOp inner) { calls.push_back(inner); });
    for (auto [result, value] : llvm::zip(call.getResults(), body.back().getOperands()))
      result.replaceAllUsesWith(mapping.lookup(value));
    call.erase();
  }
  return success();
}

// Whether a chain of calls from `function` comes back to a function that is already on it.
static LogicalResult refuseRecursion(FuncOp function, const SymbolTable &symbols,
                                     DenseMap<Operation *, bool> &finished, unsigned depth) {
  constexpr unsigned kMaxDepth = 200;
  auto [entry, isNew] = finished.try_emplace(function, false);
  if (!isNew && entry->second)
    return success();
  if (!isNew || depth > kMaxDepth)
    return emitError(function.getLoc()) << "`" << function.getName() << "` is recursive, or lies "
                                        << "under more than " << kMaxDepth << " calls";
  WalkResult result = function.walk([&](CallOp call) -> WalkResult {
    return refuseRecursion(symbols.lookup<FuncOp>(call.getCallee()), symbols, finished, depth + 1);
  });
  finished[function] = true;
  return failure(result.wasInterrupted());
}

#define GEN_PASS_DEF_STRUCTURECONTROLFLOW
#include "compiler/Dialect/Triton/Transforms/Passes.h.inc"

struct StructureControlFlow : impl::StructureControlFlowBase<StructureControlFlow> {
  void runOnOperation() override {
    SmallVector<FuncOp> functions(getOperation().getOps<FuncOp>());
    SymbolTable symbols(getOperation());
    DenseMap<Operation *, bool> finished;
    for (FuncOp function : functions)
      if (failed(liftBranches(function)) || failed(refuseRecursion(function, symbols, finished, 0)))
        return signalPassFailure();
    for (FuncOp function : functions) {
      if (!function.isPublic())
        continue;
      if (failed(inlineCalls(function, symbols)))
        return signalPassFailure();
      simplify(function);
    }
    for (FuncOp function : functions)
      if (!function.isPublic())
        function.erase();
  }
};

} // namespace tilewire::tt
