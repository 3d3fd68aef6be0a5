// Floats of 8 bits or fewer, which integers carry, to and from f32 or f64. Rounding is to the
// nearest even, and a number too large becomes infinity, or NaN if the type has only that.

#include "compiler/Conversion/MosaicToNVVM/Emitter.h"

#include <cmath>

using namespace mlir;

namespace tilewire::mosaic {
namespace {

struct SmallFloat {
  [[nodiscard]] int64_t bias() const { return (1 << (exponent - 1)) - 1; }
  [[nodiscard]] int64_t allOnes() const { return (1 << (exponent + mantissa)) - 1; }
  // With no mantissa there is no sign and no zero either.
  [[nodiscard]] bool isScale() const { return mantissa == 0; }

  int64_t exponent, mantissa;
  // The codes of infinity and of the first NaN. Zero for one that it lacks.
  int64_t infinity = 0, nan = 0;
  // PTX's name for a pair of them, if the GPU can convert it. That needs sm_89 or later.
  StringRef pair;
};

std::optional<SmallFloat> describeSmallFloat(Type type) {
  return llvm::TypeSwitch<Type, std::optional<SmallFloat>>(type)
      .Case([](Float8E4M3FNType) { return SmallFloat{4, 3, 0, 0x7f, "e4m3x2"}; })
      .Case([](Float8E5M2Type) { return SmallFloat{5, 2, 0x7c, 0x7d, "e5m2x2"}; })
      .Case([](Float8E8M0FNUType) { return SmallFloat{8, 0, 0, 0xff, ""}; })
      .Case([](Float4E2M1FNType) { return SmallFloat{2, 1, 0, 0, ""}; })
      .Default(std::nullopt);
}

Value unlessEqual(Emitter &emit, Value code, int64_t special, double value, Value otherwise) {
  return emit.make<LLVM::SelectOp>(emit.equals(code, special),
                                   emit.real(otherwise.getType(), value), otherwise);
}

// With the fields moved into place, only the bias is wrong. That holds for subnormals too.
Value decodeOne(Emitter &emit, const SmallFloat &format, Value carried) {
  const Type f32 = emit.getF32Type();
  const Value word = emit.make<LLVM::ZExtOp>(emit.getI32Type(), carried);
  const Value code = emit.masked(word, format.allOnes());
  Value size =
      emit.make<LLVM::FMulOp>(emit.reinterpret(emit.times(code, 1 << (23 - format.mantissa)), f32),
                              emit.real(f32, std::ldexp(1.0, 127 - format.bias())));
  if (format.infinity != 0)
    size = unlessEqual(emit, code, format.infinity, HUGE_VAL, size);
  for (int64_t nan = format.nan; nan != 0 && nan <= format.allOnes(); ++nan)
    size = unlessEqual(emit, code, nan, NAN, size);
  if (format.isScale())
    return unlessEqual(emit, code, 0, std::ldexp(1.0, -127), size);
  return emit.make<LLVM::SelectOp>(emit.make<LLVM::ICmpOp>(LLVM::ICmpPredicate::eq, word, code),
                                   size, emit.make<LLVM::FNegOp>(size));
}

Value encodeOne(Emitter &emit, const SmallFloat &format, Value value, Type carrier) {
  // The smallest scale is a subnormal of f32.
  if (format.isScale())
    value = emit.resize(value, emit.getF64Type());
  const Type type = value.getType();
  const Type word = emit.getIntegerType(type.getIntOrFloatBitWidth());
  const int64_t mantissa = type.isF64() ? 52 : 23;
  const int64_t dropped = mantissa - format.mantissa;
  const auto compare = [&](LLVM::FCmpPredicate order, Value left, double right) {
    return emit.make<LLVM::FCmpOp>(order, left, emit.real(type, right));
  };
  const Value size = emit.make<LLVM::FAbsOp>(value);
  const Value bits = emit.reinterpret(size, word);
  const Value isOdd =
      format.isScale() ? emit.integer(word, 1) : emit.masked(emit.shiftedRight(bits, dropped), 1);
  const Value rounded = emit.shiftedRight(
      emit.add(emit.add(bits, (int64_t{1} << (dropped - 1)) - 1), isOdd), dropped);
  Value code =
      emit.add(rounded, (format.bias() - (type.isF64() ? 1023 : 127)) * (1 << format.mantissa));

  // A sum with this has the last place of a subnormal, so the adder rounds it.
  const Value large = emit.real(type, std::ldexp(1.0, 1 - format.bias() + dropped));
  const Value subnormal = emit.make<LLVM::SubOp>(
      emit.reinterpret(emit.make<LLVM::FAddOp>(size, large), word), emit.reinterpret(large, word));
  code = format.isScale() ? emit.make<LLVM::SMaxOp>(code, emit.integer(word, 0))
                          : emit.make<LLVM::SelectOp>(compare(LLVM::FCmpPredicate::olt, size,
                                                              std::ldexp(1.0, 1 - format.bias())),
                                                      subnormal, code);
  code = emit.make<LLVM::SMinOp>(
      code, emit.integer(word, format.infinity != 0 ? format.infinity : format.allOnes()));
  if (!format.isScale())
    code = emit.add(code, emit.times(emit.shiftedRight(emit.reinterpret(value, word),
                                                       word.getIntOrFloatBitWidth() - 1),
                                     format.allOnes() + 1));
  const Value isInvalid =
      compare(format.isScale() ? LLVM::FCmpPredicate::ule : LLVM::FCmpPredicate::uno, value, 0);
  return emit.resize(
      emit.make<LLVM::SelectOp>(isInvalid, emit.integer(word, format.allOnes()), code), carrier);
}

// The GPU's instruction stops at the largest number. The code after that one is the overflow.
Values encodePair(Emitter &emit, const SmallFloat &format, ValueRange pair) {
  const bool hasInfinity = format.infinity != 0;
  Value codes =
      emit.compute("cvt.rn.satfinite." + format.pair + ".f32 $0, $2, $1;", pair, emit.getI16Type());
  const int64_t last = (hasInfinity ? format.infinity : format.nan) - 1;
  const double halfway = std::ldexp(last % (1 << format.mantissa) + (1 << format.mantissa) + 0.5,
                                    (last >> format.mantissa) - format.bias() - format.mantissa);
  for (const auto [index, value] : llvm::enumerate(pair)) {
    const Value overflows = emit.make<LLVM::FCmpOp>(
        last % 2 == 0 ? LLVM::FCmpPredicate::ogt : LLVM::FCmpPredicate::oge,
        emit.make<LLVM::FAbsOp>(value), emit.real(value.getType(), halfway));
    codes = emit.make<LLVM::SelectOp>(overflows, emit.add(codes, 1 << 8 * index), codes);
  }
  return emit.unpack(codes, emit.getI8Type(), 2);
}

bool convertsPairs(const Emitter &emit, const SmallFloat &format, const Values &values) {
  return !format.pair.empty() && emit.architecture.capability >= 89 && values.size() % 2 == 0;
}

} // namespace

bool isSmallFloat(Type element) { return describeSmallFloat(element).has_value(); }

Values decodeFloats(Emitter &emit, const Values &carried, Type element) {
  const std::optional<SmallFloat> format = describeSmallFloat(element);
  if (!format)
    return carried;
  Values values;
  while (values.size() < carried.size()) {
    if (!convertsPairs(emit, *format, carried)) {
      values.push_back(decodeOne(emit, *format, carried[values.size()]));
      continue;
    }
    const Value codes = emit.pack(ValueRange(carried).slice(values.size(), 2), emit.getI16Type());
    const Value halves =
        emit.compute("cvt.rn.f16x2." + format->pair + " $0, $1;", codes, emit.getI32Type());
    values.append(emit.resizeAll(emit.unpack(halves, emit.getF16Type(), 2), emit.getF32Type()));
  }
  return values;
}

Values encodeFloats(Emitter &emit, const Values &values, Type element) {
  const std::optional<SmallFloat> format = describeSmallFloat(element);
  if (!format)
    return values;
  Values carried;
  while (carried.size() < values.size()) {
    const ValueRange rest = ValueRange(values).drop_front(carried.size());
    if (convertsPairs(emit, *format, values) && rest[0].getType().isF32())
      carried.append(encodePair(emit, *format, rest.take_front(2)));
    else
      carried.push_back(encodeOne(emit, *format, rest[0], carrier(element)));
  }
  return carried;
}

} // namespace tilewire::mosaic
