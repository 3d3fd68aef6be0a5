// sm_100a cannot reduce as it loads from tensor memory, so each such load becomes a load and a
// reduction. As in JAX, a NaN wins, and `absmin` and `absmax` take integers as unsigned.

#include "compiler/Dialect/MosaicGPU/Transforms/Passes.h"

#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;

namespace tilewire::mosaic {

#define GEN_PASS_DEF_SPLITREDUCINGLOADS
#include "compiler/Dialect/MosaicGPU/Transforms/Passes.h.inc"

struct SplitReducingLoads : impl::SplitReducingLoadsBase<SplitReducingLoads> {
  LogicalResult runOnKernel(const Kernel &kernel) override {
    kernel.body->walk([](AsyncLoadTmemOp op) {
      using enum vector::CombiningKind;
      if (!op.getReduce())
        return;
      ImplicitLocOpBuilder builder(op.getLoc(), op);
      const auto type = cast<VectorType>(op.getType(1));
      const bool isFloat = type.getElementType().isF32();
      const bool isAbsolute = *op.getReduce() >= RowReduction::AbsMin;
      const bool isMin =
          op.getReduce() == RowReduction::Min || op.getReduce() == RowReduction::AbsMin;
      const auto kind = isFloat      ? (isMin ? MINIMUMF : MAXIMUMF)
                        : isAbsolute ? (isMin ? MINUI : MAXUI)
                                     : (isMin ? MINSI : MAXSI);
      const Attribute neutral =
          isFloat ? Attribute(builder.getF32FloatAttr(isMin ? INFINITY : -INFINITY))
                  : builder.getI32IntegerAttr(isAbsolute ? (isMin ? -1 : 0)
                                                         : (isMin ? INT32_MAX : INT32_MIN));
      const Value loaded = AsyncLoadTmemOp::create(builder, op.getSource(), nullptr).getResult(0);
      const Value terms = isFloat && isAbsolute ? math::AbsFOp::create(builder, loaded) : loaded;
      const Value start = arith::ConstantOp::create(builder, DenseElementsAttr::get(type, neutral));
      op->replaceAllUsesWith(ValueRange{
          loaded, vector::MultiDimReductionOp::create(builder, terms, start, {false, true}, kind)});
      op.erase();
    });
    return success();
  }
};

} // namespace tilewire::mosaic
