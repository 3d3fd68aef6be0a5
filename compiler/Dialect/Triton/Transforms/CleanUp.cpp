// Folding is left to Triton before and to LLVM after: MLIR's folders expect static shapes.

#include "compiler/Dialect/Triton/Transforms/Passes.h"

#include "mlir/IR/Dominance.h"
#include "mlir/IR/Iterators.h"
#include "mlir/IR/PatternMatch.h"
#include "mlir/Transforms/CSE.h"

using namespace mlir;

namespace tilewire::tt {

void cleanUp(Operation *function) {
  function->walk<WalkOrder::PostOrder, ReverseIterator>([](Operation *op) {
    if (isOpTriviallyDead(op))
      op->erase();
  });
  IRRewriter rewriter(function->getContext());
  DominanceInfo dominance;
  eliminateCommonSubExpressions(rewriter, dominance, function);
}

#define GEN_PASS_DEF_CLEANUP
#include "compiler/Dialect/Triton/Transforms/Passes.h.inc"

struct CleanUp : impl::CleanUpBase<CleanUp> {
  void runOnOperation() override {
    for (FuncOp kernel : getOperation().getOps<FuncOp>())
      cleanUp(kernel);
  }
};

} // namespace tilewire::tt
