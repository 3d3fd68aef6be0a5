#include "compiler/Dialect/MosaicGPU/MosaicGPU.h"
#include "compiler/Target/MosaicPTX/TensorMemory.h"

#include "mlir/AsmParser/AsmParser.h"
#include "mlir/Dialect/Arith/IR/Arith.h"

using namespace mlir;

namespace tilewire::mosaic::ptx {

// As in JAX, a NaN wins, and `absmin` and `absmax` take integers as unsigned.
void splitReducingLoads(Block &body) {
  body.walk([](AsyncLoadTmemOp op) {
    if (!op.getReduce())
      return;
    for (const StringRef name : {"math", "vector"})
      op.getContext()->getOrLoadDialect(name);
    ImplicitLocOpBuilder builder(op.getLoc(), op);
    const auto make = [&](StringRef name, ValueRange operands, Type type,
                          ArrayRef<NamedAttribute> attributes = {}) -> Value {
      return builder
          .OpBuilder::create(OperationState(op.getLoc(), name, operands, type, attributes))
          ->getResult(0);
    };
    const auto type = cast<VectorType>(op.getType(1));
    const bool isFloat = type.getElementType().isF32();
    const bool isAbsolute = *op.getReduce() >= RowReduction::AbsMin;
    const bool isMin =
        op.getReduce() == RowReduction::Min || op.getReduce() == RowReduction::AbsMin;
    const std::string kind = std::string(isMin ? "min" : "max") + (isFloat      ? "imumf"
                                                                   : isAbsolute ? "ui"
                                                                                : "si");
    const Attribute neutral =
        isFloat ? Attribute(builder.getF32FloatAttr(isMin ? INFINITY : -INFINITY))
                : builder.getI32IntegerAttr(isAbsolute ? (isMin ? -1 : 0)
                                                       : (isMin ? INT32_MAX : INT32_MIN));
    const Value loaded = make(op->getName().getStringRef(), op.getSource(), op.getType(0));
    const Value rows =
        make("vector.multi_reduction",
             {isFloat && isAbsolute ? make("math.absf", loaded, loaded.getType()) : loaded,
              arith::ConstantOp::create(builder, DenseElementsAttr::get(type, neutral))},
             type,
             {builder.getNamedAttr("kind",
                                   parseAttribute("#vector.kind<" + kind + ">", op.getContext())),
              builder.getNamedAttr("reduction_dims", builder.getDenseI64ArrayAttr({1}))});
    op->replaceAllUsesWith(ValueRange{loaded, rows});
    op.erase();
  });
}

} // namespace tilewire::mosaic::ptx
