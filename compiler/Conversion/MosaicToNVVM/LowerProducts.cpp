// Matrix products. An instruction takes 64 rows, 16 to a warp, and 32 bytes of the contracting
// dimension. Of each 8 rows, a thread holds parts of one.

#include "compiler/Conversion/MosaicToNVVM/Emitter.h"

using namespace mlir;

namespace tilewire::mosaic {
namespace {

constexpr int64_t kProductRows = 64, kMaxProductColumns = 256;

std::string nameInPtx(Type element, bool hasNoSign = false) {
  return llvm::TypeSwitch<Type, std::string>(element)
      .Case([](BFloat16Type) { return "bf16"; })
      .Case([](FloatTF32Type) { return "tf32"; })
      .Case([](Float8E4M3FNType) { return "e4m3"; })
      .Case([](Float8E5M2Type) { return "e5m2"; })
      .Default((isa<FloatType>(element) ? "f"
                : hasNoSign             ? "u"
                                        : "s") +
               std::to_string(element.getIntOrFloatBitWidth()));
}

// The register with the elements that start at `position`, `stride` apart.
Value registerAt(Emitter &emit, const Tile &tile, int64_t position, int64_t stride = 1) {
  const int64_t bits = tile.values[0].getType().getIntOrFloatBitWidth();
  Values elements;
  for (int64_t index = 0; index < 32 / bits; ++index)
    elements.push_back(tile.at(position + index * stride));
  return emit.pack(elements, emit.getI32Type());
}

// What the thread holds of the accumulator, in the order and the registers of the instructions.
class Accumulator {
public:
  Accumulator(Emitter &emit, Operation *op)
      : emit(emit), type(cast<VectorType>(op->getResult(0).getType())), rows(type.getDimSize(0)),
        columns(type.getDimSize(1)),
        depth(cast<ShapedType>(op->getOperand(1).getType()).getDimSize(1)),
        step(256 / bitsOf(op->getOperand(1))),
        positions(layoutOf(op->getResult(0)).held(rows * columns)) {
    const Values given = isa<MmaOp>(op)
                             ? emit.tile(op->getOperand(0), layoutOf(op->getResult(0))).values
                             : emit.handOn(op->getOperand(0), op->getResult(0));
    for (const size_t index : order()) {
      if (!type.getElementType().isF16())
        registers.push_back(given[index]);
      else if (index % 2 == 0)
        registers.push_back(emit.pack(ValueRange(given).slice(index, 2), emit.getI32Type()));
    }
  }

  MutableArrayRef<Value> part(int64_t row, int64_t column, int64_t width) {
    const int64_t perColumns = std::ssize(registers) * kProductRows * 8 / (rows * columns);
    return MutableArrayRef(registers).slice(
        (row / kProductRows * columns + column) / 8 * perColumns, width / 8 * perColumns);
  }

  [[nodiscard]] Values elements() const {
    const Type element = type.getElementType();
    const Values inOrder = element.isF16() ? emit.unpackAll(registers, element, 2) : registers;
    Values values(inOrder.size());
    for (const auto [index, value] : llvm::zip(order(), inOrder))
      values[index] = value;
    return values;
  }

  // The four registers of a left operand.
  [[nodiscard]] Values left(const Tile &a, int64_t row, int64_t start) const {
    Values four;
    for (const int64_t column : {start, start + step / 2})
      for (const int64_t each : {row, row + 8})
        four.push_back(registerAt(emit, a, each * depth + column));
    return four;
  }

  Emitter &emit;
  const VectorType type;
  const int64_t rows, columns, depth, step;
  Values registers;

private:
  [[nodiscard]] std::vector<size_t> order() const {
    std::vector<size_t> indices;
    for (int64_t row = 0; row < rows; row += kProductRows)
      for (int64_t column = 0; column < columns; column += 8)
        for (const int64_t inner : {int64_t{0}, int64_t{1}, 8 * columns, 8 * columns + 1})
          indices.push_back(llvm::lower_bound(positions, row * columns + column + inner) -
                            positions.begin());
    return indices;
  }

  const std::vector<int64_t> positions;
};

LogicalResult verifyTypes(Operation *op) {
  const Type factor = getElementTypeOrSelf(op->getOperand(1));
  if (!isTile(op->getResult(0)))
    return op->emitOpError("needs the vectors of a warpgroup, and not a thread's own registers");
  if (factor.isInteger() && !factor.isInteger(8) && !(factor.isInteger(4) && isa<MmaOp>(op)))
    return op->emitOpError() << "has no instruction for factors of " << factor;
  return verifySum(op);
}

LogicalResult lowerWgmma(Emitter &emit, WgmmaOp op) {
  if (failed(verifyTypes(op)))
    return failure();
  Accumulator sum(emit, op);
  const Type factor = op.getB().getType().getElementType();
  if (sum.columns > kMaxProductColumns ||
      (factor.isInteger() && sum.columns > 32 && sum.columns % 16 != 0))
    return op.emitOpError() << "has no instruction for " << sum.columns << " columns";
  const bool isInRegisters = isTile(op.getA());
  FailureOr<SharedOperand> a =
      isInRegisters ? SharedOperand() : SharedOperand::of(emit, op.getAMutable());
  if (failed(a))
    return failure();
  FailureOr<SharedOperand> b = SharedOperand::of(emit, op.getBMutable());
  if (failed(b))
    return failure();

  // All registers are written before the fence. A product that is still running must not move.
  Values left;
  if (isInRegisters) {
    const Tile tile = emit.tile(op.getA(), ThreadLayout::matrixRows(sum.depth, sum.step / 8));
    for (int64_t start = 0; start < sum.depth; start += sum.step)
      for (int64_t row = 0; row < sum.rows; row += kProductRows)
        left.append(sum.left(tile, row, start));
    left = emit.pin(left);
  }
  if (Operation *source = op.getAccumulator().getDefiningOp();
      source != nullptr && source->getNumRegions() == 0 &&
      !isa<WgmmaOp, OptimizationBarrierOp>(source))
    sum.registers = emit.pin(sum.registers);
  emit.assemble("wgmma.fence.sync.aligned;", {});

  const size_t count = sum.part(0, 0, sum.columns).size();
  const auto nameOf = [&](Value operand) {
    return factor.isF32() ? "tf32" : nameInPtx(getElementTypeOrSelf(operand), isUnsigned(op));
  };
  std::string text = "wgmma.mma_async.sync.aligned.m64n" + std::to_string(sum.columns) + "k" +
                     std::to_string(sum.step) + "." + nameInPtx(sum.type.getElementType()) + "." +
                     nameOf(op.getA()) + "." + nameOf(op.getB()) + " " + operandList(0, count) +
                     ", ";
  text += isInRegisters ? operandList(count + 1, 4) : "$" + std::to_string(count + 1);
  text += ", $" + std::to_string(count) + (factor.isInteger() ? ", 1" : ", 1, 1, 1");
  if (factor.getIntOrFloatBitWidth() == 16)
    text += std::string(isInRegisters          ? ""
                        : a->plan.isTransposed ? ", 1"
                                               : ", 0") +
            (b->plan.isTransposed ? ", 1" : ", 0");
  for (int64_t row = 0; row < sum.rows; row += kProductRows) {
    const MutableArrayRef<Value> part = sum.part(row, 0, sum.columns);
    for (int64_t start = 0; start < sum.depth; start += sum.step) {
      Values operands(part.begin(), part.end());
      operands.push_back(b->at(emit, start, 0));
      if (isInRegisters)
        llvm::append_range(
            operands,
            ArrayRef(left).slice((start / sum.step * sum.rows + row) / kProductRows * 4, 4));
      else
        operands.push_back(a->at(emit, row, start));
      llvm::copy(emit.assemble(text + ";", operands, ValueRange(part).getTypes(), count),
                 part.begin());
    }
  }
  return emit.replace(op, sum.elements());
}

// An instruction for f64 takes 8 rows, and each thread gives it one element of each factor.
void multiplyDoubles(Emitter &emit, Accumulator &sum, const Tile &a, const Tile &b) {
  for (int64_t start = 0; start < sum.depth; start += sum.step) {
    for (int64_t row = 0; row < sum.rows; row += kProductRows) {
      for (int64_t column = 0; column < sum.columns; column += 8) {
        for (const int64_t half : {0, 1}) {
          const MutableArrayRef<Value> part = sum.part(row, column, 8).slice(2 * half, 2);
          llvm::copy(emit.assemble("mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {$0, $1}, "
                                   "{$2}, {$3}, {$0, $1};",
                                   {part[0], part[1], a.at((row + 8 * half) * sum.depth + start),
                                    b.at(start * sum.columns + column)},
                                   ValueRange(part).getTypes(), 2),
                     part.begin());
        }
      }
    }
  }
}

LogicalResult lowerMma(Emitter &emit, MmaOp op) {
  const Type factor = op.getA().getType().getElementType();
  if (failed(verifyTypes(op)))
    return failure();
  if (isa<Float8E4M3FNType, Float8E5M2Type>(factor) && emit.architecture.capability < 89)
    return op.emitOpError() << "has fp8 operands, which " << emit.architecture.name << " lacks";
  Accumulator sum(emit, op);
  const int64_t run = std::max<int64_t>(sum.step / 8, 1);
  const Tile a = emit.tile(op.getA(), ThreadLayout::matrixRows(sum.depth, run));
  const Tile b = emit.tile(op.getB(), ThreadLayout::matrixColumns(sum.columns, run));
  if (factor.isF64()) {
    multiplyDoubles(emit, sum, a, b);
    return emit.replace(op, sum.elements());
  }
  const size_t count = sum.part(0, 0, 8).size();
  const std::string total = "." + nameInPtx(sum.type.getElementType());
  const std::string name = "." + nameInPtx(factor, isUnsigned(op));
  const std::string text = "mma.sync.aligned.m16n8k" + std::to_string(sum.step) + ".row.col" +
                           total + name + name + total + " " + operandList(0, count) + ", " +
                           operandList(count, 4) + ", " + operandList(count + 4, 2) + ", " +
                           operandList(0, count) + ";";
  for (int64_t start = 0; start < sum.depth; start += sum.step) {
    for (int64_t row = 0; row < sum.rows; row += kProductRows) {
      const Values left = sum.left(a, row, start);
      for (int64_t column = 0; column < sum.columns; column += 8) {
        const MutableArrayRef<Value> part = sum.part(row, column, 8);
        Values operands(part.begin(), part.end());
        operands.append(left);
        for (const int64_t each : {start, start + sum.step / 2})
          operands.push_back(registerAt(emit, b, each * sum.columns + column, sum.columns));
        llvm::copy(emit.assemble(text, operands, ValueRange(part).getTypes(), count), part.begin());
      }
    }
  }
  return emit.replace(op, sum.elements());
}

} // namespace

FailureOr<SharedOperand> SharedOperand::of(Emitter &emit, OpOperand &operand) {
  const Reference ref = emit.reference(operand.get());
  llvm::Expected<OperandPlan> plan = planOperand(operand, ref.view);
  if (!plan)
    return operand.getOwner()->emitOpError()
           << "cannot read `" << std::array{"source", "a", "b"}[operand.getOperandNumber()]
           << "`: " << llvm::toString(plan.takeError());
  const Value address =
      emit.shiftedRight(emit.masked(emit.addressOf(linearPointer(emit, ref)), 0x3ffff), 4);
  return SharedOperand{ref.view, *plan,
                       emit.add(emit.make<LLVM::ZExtOp>(emit.getI64Type(), address),
                                static_cast<int64_t>(plan->descriptor))};
}

Value SharedOperand::at(Emitter &emit, int64_t row, int64_t column) const {
  const auto &axes = view.axes.digits;
  return emit.add(first, view.bytesTo(row * axes[0].stride + column * axes[1].stride) / 16);
}

LogicalResult verifySum(Operation *op) {
  const Type sum = getElementTypeOrSelf(op->getOperand(0));
  const Type factor = getElementTypeOrSelf(op->getOperand(1));
  const bool isSmall = factor.isF16() || isa<Float8E4M3FNType, Float8E5M2Type>(factor);
  if (factor.isInteger() ? sum.isInteger(32)
      : factor.isF64()   ? sum.isF64()
                         : sum.isF32() || (isSmall && sum.isF16()))
    return success();
  return op->emitOpError() << "cannot sum products of " << factor << " as " << sum;
}

void addProductRules(Rules &rules) { rules.add(lowerWgmma, lowerMma); }

} // namespace tilewire::mosaic
