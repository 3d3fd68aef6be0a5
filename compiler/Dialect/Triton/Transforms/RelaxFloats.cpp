// Marks what Triton lets a back end compute inexactly. This runs before maths functions are
// expanded, because their formulas count on each rounding.

#include "compiler/Dialect/Triton/Transforms/Passes.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

using namespace mlir;

namespace tilewire::tt {

#define GEN_PASS_DEF_RELAXFLOATS
#include "compiler/Dialect/Triton/Transforms/Passes.h.inc"

struct RelaxFloats : impl::RelaxFloatsBase<RelaxFloats> {
  using Base::Base;

  void runOnOperation() override {
    auto contract = arith::FastMathFlagsAttr::get(&getContext(), arith::FastMathFlags::contract);
    // Triton's `/` may be 2 ULP off. Only RVV divides so slowly that a reciprocal is worth using.
    const bool useReciprocals = unit.getValue()->tail == TailStyle::VectorLength;
    for (FuncOp kernel : getOperation().getOps<FuncOp>())
      kernel.walk([&](arith::ArithFastMathInterface op) {
        if (fuseMultiplyAdd && isa<arith::AddFOp, arith::SubFOp, arith::MulFOp>(op))
          op->setAttr(op.getFastMathAttrName(), contract);
        auto division = dyn_cast<arith::DivFOp>(*op);
        if (useReciprocals && division && getElementTypeOrSelf(division.getType()).isF32())
          division.setFastmath(arith::FastMathFlags::arcp);
      });
  }
};

} // namespace tilewire::tt
