#include "compiler/Dialect/VIR/IR/Combiner.h"

#include <array>

using namespace mlir;

namespace tilewire::vir {

using enum Combiner::Identity;

static constexpr std::array kCombiners = {
    Combiner{"add", true, "arith.addf", "fadd", Zero, false},
    Combiner{"mul", true, "arith.mulf", "fmul", One, false},
    Combiner{"maxnum", true, "arith.maxnumf", "fmax", NaN, true},
    Combiner{"minnum", true, "arith.minnumf", "fmin", NaN, true},
    Combiner{"maximum", true, "arith.maximumf", "fmaximum", Lowest, true},
    Combiner{"minimum", true, "arith.minimumf", "fminimum", Highest, true},
    Combiner{"add", false, "arith.addi", "add", Zero, false},
    Combiner{"mul", false, "arith.muli", "mul", One, false},
    Combiner{"maxsi", false, "arith.maxsi", "smax", Lowest, true},
    Combiner{"minsi", false, "arith.minsi", "smin", Highest, true},
    Combiner{"maxui", false, "arith.maxui", "umax", Zero, true},
    Combiner{"minui", false, "arith.minui", "umin", AllOnes, true},
    Combiner{"and", false, "arith.andi", "and", AllOnes, true},
    Combiner{"or", false, "arith.ori", "or", Zero, true},
    Combiner{"xor", false, "arith.xori", "xor", Zero, false},
};

const Combiner *Combiner::find(StringRef kind, Type element) {
  for (const Combiner &combiner : kCombiners)
    if (combiner.kind == kind && element.isIntOrFloat() &&
        combiner.isFloat == isa<FloatType>(element))
      return &combiner;
  return nullptr;
}

const Combiner *Combiner::find(Region &region) {
  Block &body = region.front();
  Operation &op = body.front();
  if (body.getNumArguments() != 2 || op.getNextNode() != &body.back() || op.getNumOperands() != 2 ||
      !llvm::equal(op.getResults(), body.back().getOperands()) ||
      !std::is_permutation(op.operand_begin(), op.operand_end(), body.args_begin()))
    return nullptr;
  for (const Combiner &combiner : kCombiners)
    if (combiner.operation == op.getName().getStringRef())
      return &combiner;
  return nullptr;
}

TypedAttr Combiner::identityOf(Type element) const {
  if (auto type = dyn_cast<FloatType>(element)) {
    const llvm::fltSemantics &format = type.getFloatSemantics();
    // Only -0.0 leaves every number unchanged when added to it.
    return FloatAttr::get(type, identity == Zero  ? APFloat::getZero(format, /*Negative=*/true)
                                : identity == One ? APFloat::getOne(format)
                                : identity == NaN ? APFloat::getQNaN(format)
                                                  : APFloat::getInf(format, identity == Lowest));
  }
  unsigned width = element.getIntOrFloatBitWidth();
  return IntegerAttr::get(element, identity == AllOnes   ? APInt::getAllOnes(width)
                                   : identity == Lowest  ? APInt::getSignedMinValue(width)
                                   : identity == Highest ? APInt::getSignedMaxValue(width)
                                                         : APInt(width, identity == One ? 1 : 0));
}

Value Combiner::combine(OpBuilder &builder, Location loc, Value lhs, Value rhs) const {
  return builder.create(loc, builder.getStringAttr(operation), {lhs, rhs}, lhs.getType())
      ->getResult(0);
}

} // namespace tilewire::vir
