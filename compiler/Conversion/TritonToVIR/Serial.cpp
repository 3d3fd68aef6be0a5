// Operations whose effects happen one element at a time, in order.

#include "compiler/Conversion/TritonToVIR/Lowering.h"
#include "compiler/Dialect/VIR/IR/VIR.h"

#include "llvm/Support/FormatVariadic.h"

using namespace mlir;

namespace tilewire {

void lowerEachElement(Tensors &tensors, Operation *op) {
  ScalarBuilder b(op);
  Value shaped = op->getNumResults() == 1 ? op->getResult(0) : op->getOperand(0);
  std::optional<View> result;
  if (!op->use_empty())
    result = tensors.allocate(b, shaped);
  Terms terms;
  if (auto atomic = dyn_cast<tt::AtomicRMWOp>(op); atomic && !result)
    terms = tensors.forms.partsOf(atomic.getMask()).terms;
  // All the elements of a poll share one allowance of time.
  auto poll = dyn_cast<tt::AtomicPollOp>(op);
  Value start = poll && poll.getTimeout() ? callClock(b) : Value();

  Nest nest(tensors, b);
  nest.forEach(boxOf(b, shapeOf(shaped), terms), kNoDim, [&](const Index &index) {
    auto operands =
        llvm::map_to_vector(op->getOperands(), [&](Value v) { return nest.element(v, index); });
    if (start) {
      Value spent = arith::MinUIOp::create(b, b.sub(callClock(b), start), poll.getTimeout());
      operands.back() = b.sub(poll.getTimeout(), spent);
    }
    Operation *scalar = b.cloneOnScalars(op, operands);
    if (result)
      nest.write(*result, index, scalar->getResult(0));
  });
}

void lowerMap(Tensors &tensors, tt::MapElementwiseOp map) {
  ScalarBuilder b(map);
  ArrayRef<int64_t> shape = shapeOf(map.getOperand(0));
  auto results = llvm::map_to_vector<2>(map.getResults(),
                                        [&](Value result) { return tensors.allocate(b, result); });
  Nest nest(tensors, b);
  Range all{b.i64(0), b.i64(ShapedType::getNumElements(shape)), {}};
  nest.loop(all, map.getPack(), {}, [&](const Axis *first, ValueRange) {
    SmallVector<Index> pack(map.getPack(), Index(shape.size()));
    for (auto [number, index] : llvm::enumerate(pack)) {
      Value rest = b.add(first->offset, static_cast<int64_t>(number));
      for (auto [axis, size] : llvm::reverse(llvm::zip(index, shape))) {
        axis = nest.at(arith::RemUIOp::create(b, rest, b.i64(size)));
        rest = arith::DivUIOp::create(b, rest, b.i64(size));
      }
    }
    Values arguments;
    for (Value source : map.getSrcs())
      for (const Index &index : pack)
        arguments.push_back(nest.element(source, index));
    Values values = nest.applyRegion(map.getScalarOp(), arguments);
    for (auto [number, value] : llvm::enumerate(values))
      nest.write(results[number / pack.size()], pack[number % pack.size()], value);
    return Values();
  });
}

void lowerHistogram(Tensors &tensors, tt::HistogramOp histogram) {
  ScalarBuilder b(histogram);
  View bins = tensors.allocate(b, histogram);
  Nest nest(tensors, b);
  nest.forEach(boxOf(b, shapeOf(histogram)), bins.consecutiveDim(),
               [&](const Index &index) { nest.write(bins, index, b.zero(bins.element)); });
  nest.forEach(boxOf(b, shapeOf(histogram.getSrc())), kNoDim, [&](const Index &index) {
    Value bin = b.toI64(nest.element(histogram.getSrc(), index), /*isSigned=*/false);
    Value counted = b.both(nest.maskAt(histogram.getMask(), index, /*trustBounds=*/false),
                           b.compare(Predicate::ult, bin, shapeOf(histogram)[0]));
    b.when(counted, [&] {
      Index at = {nest.at(bin)};
      nest.write(bins, at, b.add(nest.read(bins, at), 1));
    });
  });
}

void lowerAssert(Tensors &tensors, tt::AssertOp assertion) {
  ScalarBuilder b(assertion);
  Value condition = assertion.getCondition();
  int laneDim = tensors.chooseLaneDim(condition, ~0U);
  Box box = boxOf(b, shapeOf(condition));
  Value start = b.constant(b.getBoolAttr(true));
  Nest nest(tensors, b);
  nest.outerLoops(box, dimBit(laneDim), [&](Index index) {
    if (laneDim == kNoDim) {
      b.cloneOnScalars(assertion, nest.element(condition, index));
      return;
    }
    b.cloneOnScalars(assertion, nest.lanes(box[laneDim], b.getI1Type(), 0, [&](const Axis *lanes) {
      index[laneDim] = lanes;
      Value input = nest.toVector(nest.element(condition, index));
      return Values{vir::ReduceOp::create(b, b.getI1Type(), input, start, "and")};
    }));
  });
}

// The value as printf takes it, and its conversion.
static std::pair<Value, std::string> printable(ScalarBuilder &builder, Value value, bool isSigned,
                                               bool hex) {
  if (value.getType().isF32())
    return {arith::ExtFOp::create(builder, builder.getF64Type(), value), "%f"};
  if (value.getType().isF64())
    return {value, "%f"};
  unsigned width = value.getType().getIntOrFloatBitWidth();
  if (hex)
    return {builder.toI64(value, false), llvm::formatv("0x%0{0}llx", (width + 3) / 4)};
  return {builder.toI64(value, isSigned && width > 1), isSigned ? "%lld" : "%llu"};
}

void lowerPrint(Tensors &tensors, tt::PrintOp print) {
  ScalarBuilder b(print);
  Values program;
  for (uint32_t axis = 0; axis < 3; ++axis)
    program.push_back(vir::ProgramIdOp::create(b, axis));
  std::string start = "pid (%u, %u, %u)";
  std::string prefix = escapeFormat(print.getPrefix());
  if (print.getArgs().empty())
    callPrint(b, start + prefix + "\n", program);
  for (auto [number, operand] : llvm::enumerate(print.getArgs())) {
    Nest nest(tensors, b);
    nest.forEach(boxOf(b, shapeOf(operand)), kNoDim, [&](const Index &index) {
      Values arguments = program;
      SmallVector<std::string> positions;
      for (auto [axis, size] : llvm::zip(index, shapeOf(operand))) {
        arguments.push_back(nest.coordinate(axis, b.getI32Type()));
        positions.push_back(llvm::formatv("%{0}u", std::to_string(size - 1).size()));
      }
      auto [value, conversion] = printable(b, nest.element(operand, index),
                                           print.getIsSigned()[number] != 0, print.getHex());
      arguments.push_back(value);
      std::string which =
          print.getArgs().size() > 1 ? llvm::formatv("(operand {0}) ", number).str() : "";
      callPrint(b,
                llvm::formatv("{0} idx ({1}){2}{3}{4}\n", start, llvm::join(positions, ", "),
                              prefix, which, conversion)
                    .str(),
                arguments);
    });
  }
}

} // namespace tilewire
