// Printing. A kernel's lines go through the driver's `vprintf`, and appear in no fixed order when
// the host next waits for the GPU.

#include "compiler/Conversion/MosaicToNVVM/Emitter.h"
#include "compiler/Dialect/MosaicGPU/Analysis/Names.h"

#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "llvm/Support/Regex.h"

using namespace mlir;

namespace tilewire::mosaic {
namespace {

constexpr size_t kMaxPrinted = 32;

// Every value is 64 bits wide, whatever length its conversion had.
Value widenForPrinting(Emitter &emit, Value value, Type element, char conversion) {
  const Type word = emit.getI64Type();
  if (StringRef("aAeEfFgG").contains(conversion)) {
    value = decodeFloats(emit, {value}, element)[0];
    if (!isa<FloatType>(element))
      return emit.make<LLVM::SIToFPOp>(emit.getF64Type(), emit.resize(value, word));
    return emit.resize(value, emit.getF64Type());
  }
  if (element.isIndex())
    return emit.resize(value, word);
  const unsigned bits = value.getType().getIntOrFloatBitWidth();
  value = emit.reinterpret(value, emit.getIntegerType(bits));
  return bits == 64 || (bits > 1 && StringRef("di").contains(conversion))
             ? emit.resize(value, word)
             : emit.make<LLVM::ZExtOp>(word, value);
}

// Returns what prints one line, of `count` values.
auto makePrinter(Emitter &emit, const std::string &format, size_t count) {
  const Value text = emit.constantBytes(StringRef(format.c_str(), format.size() + 1));
  const Value buffer = emit.privateMemory(emit.getI64Type(), std::max<size_t>(count, 1));
  return [&emit, text, buffer](ValueRange values) {
    for (const auto [index, value] : llvm::enumerate(values))
      LLVM::StoreOp::create(emit, value, emit.advance(buffer, emit.i32(8 * index)));
    emit.call("vprintf", {text, buffer}, emit.getI32Type());
  };
}

LogicalResult lowerPrintf(Emitter &emit, gpu::PrintfOp op) {
  static const llvm::Regex kConversion("^%([-+ #.0-9]*)[hl]*([diouxXaAeEfFgG])");
  std::string format, letters;
  StringRef rest = op.getFormat();
  while (!rest.empty()) {
    SmallVector<StringRef> parts;
    if (kConversion.match(rest, &parts)) {
      format +=
          ("%" + parts[1] + (parts[2].find_first_of("diouxX") == 0 ? "ll" : "") + parts[2]).str();
      letters += parts[2];
    } else if (rest[0] == '%' && !rest.starts_with("%%")) {
      return op->emitOpError() << "has a conversion that is not for a number: " << rest;
    } else {
      parts = {rest.take_front(rest[0] == '%' ? 2 : 1)};
      format += parts[0];
    }
    rest = rest.drop_front(parts[0].size());
  }
  if (letters.size() != op->getNumOperands() || letters.size() > kMaxPrinted)
    return op->emitOpError() << "has " << op->getNumOperands() << " values and a format for "
                             << letters.size() << ". They must agree, and be at most "
                             << kMaxPrinted << ".";
  Values values;
  for (const auto [operand, letter] : llvm::zip(op->getOperands(), letters))
    values.push_back(widenForPrinting(emit, emit.scalar(operand), operand.getType(), letter));
  makePrinter(emit, format, values.size())(values);
  return success();
}

std::string withPercentsDoubled(StringRef text) { return llvm::join(llvm::split(text, '%'), "%%"); }

// A line for each element, after its indices.
LogicalResult lowerDebugPrint(Emitter &emit, DebugPrintOp op) {
  const auto type = cast<VectorType>(op.getValue().getType());
  if (!isTile(op.getValue()) || std::cmp_greater_equal(type.getRank(), kMaxPrinted))
    return notLowered(op, "of this value");
  const char letter = isa<FloatType>(type.getElementType()) ? 'f' : 'd';
  const auto [before, after] = op.getFormat().split("{}");
  std::string format = withPercentsDoubled(before);
  if (op.getFormat().contains("{}"))
    format += "[" + llvm::join(SmallVector<StringRef>(type.getRank(), "%lld"), ", ") +
              (letter == 'f' ? "]: %f" : "]: %lld");
  const auto print =
      makePrinter(emit, format + withPercentsDoubled(after) + "\n", type.getRank() + 1);
  const Tile tile = emit.tile(op.getValue());
  emit.when(isFirstHolder(emit, tile.layout), [&] {
    const Value first = emit.weighBits(emit.thread, tile.layout.strides, emit.getI64Type());
    for (const auto [position, element] : llvm::zip(tile.positions, tile.values)) {
      Values values;
      for (const Digit &axis : IndexMap::rowMajor(type.getShape()).digits)
        values.push_back(
            emit.evaluate({{{1, 0}, {axis.size, 1}, {axis.stride, 0}}}, emit.add(first, position)));
      values.push_back(widenForPrinting(emit, element, type.getElementType(), letter));
      print(values);
    }
  });
  return success();
}

// The layout is known now, so it becomes a remark, which the compiler's caller prints.
LogicalResult printLayout(Emitter &emit, PrintLayoutOp op) {
  const Value value = op.getValue();
  if (isa<VectorType>(value.getType()) && !isTile(value))
    return op.emitOpError("is given a thread's own register, which has no layout");
  const auto [before, after] = op.getFormat().split("{}");
  emitRemark(op.getLoc(), before + nameOfArrangement(value) + after);
  return success();
}

} // namespace

void addPrintingRules(Rules &rules) { rules.add(lowerDebugPrint, printLayout, lowerPrintf); }

} // namespace tilewire::mosaic
