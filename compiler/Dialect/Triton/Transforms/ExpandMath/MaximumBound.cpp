#include "compiler/Dialect/Triton/Transforms/ExpandMath/Elementary.h"

#include "compiler/Dialect/Triton/IR/Triton.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

#include <optional>

using namespace mlir;

namespace tilewire::formula {
namespace {

// Keeps the search short in a long chain of maxima.
constexpr int kDeepestSearch = 6;

struct Search {
  Value x;
  // The axis of `x` that the candidate lacks.
  std::optional<std::int64_t> missingAxis;
  // A maximum that is NaN bounds nothing once an enclosing `maxnumf` has dropped it.
  bool dropsNaN = false;
  int depth = 0;

  [[nodiscard]] bool isMaximum(Operation *op) const {
    return isa_and_present<arith::MaxNumFOp>(op) ||
           (!dropsNaN && isa_and_present<arith::MaximumFOp>(op));
  }

  [[nodiscard]] bool isMaximumOfX(tt::ReduceOp reduce) const {
    if (reduce.getSrcs().size() != 1 || reduce.getSrcs().front() != x ||
        missingAxis != reduce.getAxis() || !reduce.getCombineOp().hasOneBlock())
      return false;
    Block &body = reduce.getCombineOp().front();
    Operation *combiner = body.getTerminator()->getOperand(0).getDefiningOp();
    return isMaximum(combiner) && llvm::all_of(body.getArguments(), [&](Value argument) {
             return llvm::is_contained(combiner->getOperands(), argument);
           });
  }

  [[nodiscard]] bool bounds(Value candidate) const {
    if (candidate == x)
      return !missingAxis;
    Operation *op = candidate.getDefiningOp();
    if (op == nullptr || depth == kDeepestSearch)
      return false;
    if (auto reduce = dyn_cast<tt::ReduceOp>(op))
      return isMaximumOfX(reduce);
    Search inner = *this;
    ++inner.depth;
    inner.dropsNaN |= isa<arith::MaxNumFOp>(op);
    if (isa<tt::SplatOp, tt::ExpandDimsOp>(op)) {
      if (missingAxis)
        return false;
      auto expansion = dyn_cast<tt::ExpandDimsOp>(op);
      inner.missingAxis = expansion ? expansion.getAxis() : 0;
    } else if (!isa<tt::BroadcastOp>(op) && !isMaximum(op)) {
      return false;
    }
    return llvm::any_of(op->getOperands(), [&](Value operand) { return inner.bounds(operand); });
  }
};

} // namespace

bool isMaximumOver(Value bound, Value x) {
  return Search{.x = x, .missingAxis = std::nullopt}.bounds(bound);
}

} // namespace tilewire::formula
