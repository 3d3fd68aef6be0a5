// Products into tensor memory. One thread issues them. An instruction takes 64 or 128 rows in each
// block, up to 256 columns, and 32 bytes of `a` along the contracting dimension.

#include "compiler/Conversion/MosaicToNVVM/Emitter.h"

using namespace mlir;

namespace tilewire::mosaic {
namespace {

struct ProductKind {
  std::string name;
  // The fields of the instruction descriptor that say what the numbers are.
  uint32_t types = 0;
  // The number of scales that one instruction takes for each row.
  int64_t scales = 0;
};

uint32_t factorFields(uint32_t code) { return code << 7 | code << 10; }

// For floats of 8 or 16 bits. `a` and `b` may be different kinds of fp8.
uint32_t floatFields(Tcgen05MmaOp op) {
  const auto codeOf = [](Value factor) -> uint32_t {
    return isa<BFloat16Type, Float8E5M2Type>(getElementTypeOrSelf(factor)) ? 1 : 0;
  };
  return codeOf(op.getA()) << 7 | codeOf(op.getB()) << 10;
}

FailureOr<ProductKind> scaledKindOf(Tcgen05MmaOp op, int64_t steps) {
  const Type factor = op.getB().getType().getElementType();
  const MemRefType ofRows = op.getAScale().getType();
  const MemRefType ofColumns = op.getBScale().getType();
  const MemRefType sum = op.getAccumulator().getType();
  if (!sum.getElementType().isF32() || ofRows.getElementType() != ofColumns.getElementType())
    return op.emitOpError("with scales needs an accumulator of f32, and scales of one type");
  if (ofRows.getDimSize(0) < sum.getDimSize(0) || ofColumns.getDimSize(0) < sum.getDimSize(1) ||
      ofRows.getDimSize(1) != ofColumns.getDimSize(1))
    return op.emitOpError() << "has scales of " << ofRows << " and " << ofColumns
                            << ", which do not fit " << sum;
  const bool arePowers = isa<Float8E8M0FNUType>(ofRows.getElementType());
  const uint32_t scaleField = arePowers ? 1 << 23 : 0;
  const int64_t count = ofRows.getDimSize(1);
  if (isa<Float8E4M3FNType, Float8E5M2Type>(factor) && arePowers && count == steps)
    return ProductKind{"mxf8f6f4.block_scale.scale_vec::1X", scaleField | floatFields(op), 1};
  if (isa<Float4E2M1FNType>(factor) && arePowers && count == 2 * steps)
    return ProductKind{"mxf4.block_scale.scale_vec::2X", scaleField | factorFields(1), 2};
  if (isa<Float4E2M1FNType>(factor) && count == 4 * steps)
    return ProductKind{"mxf4nvf4.block_scale.scale_vec::4X", scaleField | factorFields(1), 4};
  return op.emitOpError() << "has no instruction for " << count << " scales of "
                          << ofRows.getElementType() << " in a row of " << op.getA().getType()
                          << ". One f8E8M0FNU covers 32 elements of fp8 or fp4, and one of either "
                             "type 16 of fp4.";
}

FailureOr<ProductKind> kindOf(Tcgen05MmaOp op, int64_t steps) {
  const Type factor = op.getB().getType().getElementType();
  const Type sum = op.getAccumulator().getType().getElementType();
  const int64_t bits = storageBits(factor);
  if (op.getASparseMetadata() && bits != 8 && bits != 16)
    return notLowered(op, "with sparse elements that do not have 8 or 16 bits");
  if (op.getAScale())
    return scaledKindOf(op, steps);
  if (bits < 8)
    return notLowered(op, "of fp4 with no scales");
  if (failed(verifySum(op)))
    return failure();
  const uint32_t sumField = (sum.isF16() ? 0 : sum.isF32() ? 1 : 2) << 4;
  if (factor.isInteger())
    return ProductKind{"i8", sumField | factorFields(isUnsigned(op) ? 0 : 1)};
  if (bits == 32)
    return ProductKind{"tf32", sumField | factorFields(2)};
  return ProductKind{bits == 16 ? "f16" : "f8f6f4", sumField | floatFields(op)};
}

class TensorProduct {
public:
  TensorProduct(Emitter &emit, Tcgen05MmaOp op)
      : emit(emit), op(op), blocks(op.getCollective() ? 2 : 1),
        rows(op.getA().getType().getDimSize(0)), depth(op.getA().getType().getDimSize(1)),
        bits(storageBits(op.getA().getType().getElementType())), step(256 / bits),
        isSparse(op.getASparseMetadata()) {}

  LogicalResult lower() {
    if (depth % step != 0)
      return op.emitOpError("needs rows of `a` that are a multiple of 32 bytes");
    kind = kindOf(op, depth / step);
    if (succeeded(kind) && !isInTensorMemory(op.getA()))
      a = SharedOperand::of(emit, op.getAMutable());
    if (succeeded(kind) && succeeded(a))
      b = SharedOperand::of(emit, op.getBMutable());
    if (failed(b))
      return failure();
    // By the manual or by CUTLASS, these have fewer shapes.
    const bool isCoarse = isSparse || isInTensorMemory(op.getA()) ||
                          op.getB().getType().getElementType().isInteger() ||
                          (bits == 8 && b->plan.isTransposed);
    if (const int64_t unit = isCoarse ? 16 : 8; b->plan.width % unit != 0)
      return op.emitOpError() << "has no instruction for " << b->plan.width
                              << " columns of `b`, which is not a multiple of " << unit;
    emit.when(emit.leader(), [&] {
      fenceAfterSync(emit);
      for (int64_t row = 0; row < rows; row += kThreads)
        for (int64_t column = 0; column < op.getB().getType().getDimSize(1);
             column += b->plan.width)
          for (int64_t start = 0; start < depth; start += step)
            issue(row, column, start);
    });
    return success();
  }

private:
  static int64_t offsetIn(Value ref, int64_t row, int64_t column) {
    return tensorLayoutOf(ref).addressOf(row, column);
  }

  // `start` counts the columns of `a`. A sparse one has half as many as `b` has rows.
  void issue(int64_t row, int64_t column, int64_t start) {
    Values operands;
    std::string text =
        ("tcgen05.mma" + Twine(isSparse ? ".sp" : "") + tensorGroup(emit) + ".kind::" + kind->name)
            .str();
    const auto append = [&](Value value, bool isAddress = false) {
      const std::string name = "$" + std::to_string(operands.size());
      text += (operands.empty() ? " " : ", ") + (isAddress ? "[" + name + "]" : name);
      operands.push_back(value);
    };
    const auto appendAddress = [&](Value ref, int64_t offset) {
      append(emit.add(emit.scalar(ref), offset), true);
    };
    uint32_t descriptor = kind->types | (isSparse ? 1 << 2 : 0) |
                          (a->plan.isTransposed ? 1 << 15 : 0) |
                          (b->plan.isTransposed ? 1 << 16 : 0) | b->plan.width * blocks / 8 << 17 |
                          std::min(rows, kThreads) * blocks / 16 << 24;

    const int64_t inSum = offsetIn(op.getAccumulator(), row, column);
    appendAddress(op.getAccumulator(), inSum);
    // `a` must come from the same lanes.
    if (isInTensorMemory(op.getA()))
      appendAddress(op.getA(), offsetIn(op.getA(), row, start) + inSum / kNextLane * kNextLane);
    else
      append(a->at(emit, row, start));
    append(b->at(emit, isSparse ? 2 * start : start, column));
    if (isSparse) {
      // The address is that of a pair of columns, and the descriptor selects one.
      const int64_t offset = offsetIn(op.getASparseMetadata(), row, start);
      appendAddress(op.getASparseMetadata(), offset & ~1);
      descriptor |= offset & 1;
    }
    // The descriptor also selects the first byte of the cells of scales.
    const int64_t scale = start / step * kind->scales;
    descriptor |= scale % 4 << 4 | scale % 4 << 29;
    append(emit.i32(descriptor));
    if (kind->scales != 0) {
      appendAddress(op.getAScale(), offsetIn(op.getAScale(), row, scale));
      appendAddress(op.getBScale(), offsetIn(op.getBScale(), column, scale));
    }
    append(start == 0 ? emit.scalar(op.getAccumulate()) : emit.integer(emit.getI1Type(), 1));
    emit.assemble(text + ";", operands);
  }

  Emitter &emit;
  Tcgen05MmaOp op;
  const int64_t blocks, rows, depth, bits, step;
  const bool isSparse;
  FailureOr<ProductKind> kind;
  FailureOr<SharedOperand> a = SharedOperand(), b;
};

} // namespace

void addTensorProductRules(Rules &rules) {
  rules.add(+[](Emitter &emit, Tcgen05MmaOp op) { return TensorProduct(emit, op).lower(); });
}

} // namespace tilewire::mosaic
