#include "compiler/Dialect/Triton/Transforms/ExpandMath/Functions.h"

#include "compiler/Dialect/Triton/Transforms/ExpandMath/Elementary.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "llvm/ADT/StringSwitch.h"

#include <array>
#include <limits>

using namespace mlir;

namespace tilewire::formula {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr StringLiteral kDevicePrefix = "tilewire_maths_";

struct Call {
  StringRef name;
  Terms arguments;
  const VectorUnit *unit;

  const Term &operator[](std::size_t index) const { return arguments[index]; }
  // The first floating-point argument's type.
  [[nodiscard]] Type real() const {
    return llvm::find_if(arguments, [](const Term &x) { return x.isFloat(); })->elementType();
  }
};

using Expansion = Term (*)(const Call &);

struct Function {
  // Separated by spaces.
  StringLiteral names;
  // A letter for each: `r` is f32 or f64, `n` is i32 or i64, and `i` and `l` are just one of those.
  StringLiteral parameters;
  Expansion expand;
};

Term callLibm(StringRef name, Terms arguments, Type real, Type result) {
  return call(name + (real.isF32() ? "f" : ""), arguments, result);
}

Term libm(const Call &x) { return callLibm(x.name, x.arguments, x.real(), x.real()); }

Term vectorOrLibm(const Call &x, llvm::function_ref<Term()> single) {
  return x.real().isF32() ? single() : libm(x);
}

template <Term (*Single)(const Term &)>
Term elementary(const Call &x) {
  return vectorOrLibm(x, [&] { return Single(x[0]); });
}

template <typename Op>
Term unary(const Call &x) {
  return x[0].create<Op>(x[0].value());
}

// Evaluates in f64, which leaves an fp32 result with hardly more than its final rounding.
template <Expansion Wide>
Term inDouble(const Call &x) {
  const auto wide = llvm::map_to_vector(x.arguments, [](const Term &a) { return toFloat(a, 64); });
  return convert(Wide({.name = x.name, .arguments = wide, .unit = x.unit}), x.real());
}

Term deviceLibrary(const Call &x) { return call(kDevicePrefix + x.name, x.arguments, x.real()); }

Term norm(const Call &x) {
  Term length = x[0];
  for (const Term &side : x.arguments.drop_front())
    length = call("hypot", {length, side}, x.real());
  return length;
}

Term reciprocalNorm(const Call &x) { return 1 / norm(x); }
Term reciprocalCbrt(const Call &x) { return 1 / call("cbrt", x.arguments, x.real()); }

Term power(const Call &x) {
  const Term y = toFloat(x[1], 64);
  return x.real().isF32() ? pow(x[0], y) : call("pow", {x[0], y}, x.real());
}

// libdevice's unsigned integer functions start with `u`.
Sign signOf(const Call &x) { return x.name.starts_with("u") ? Sign::Unsigned : Sign::Signed; }

Term extend(const Call &x, std::size_t index) { return toInteger(x[index], 64, signOf(x)); }

Term multiply24(const Call &x) {
  return shiftRight(x[0] << 8, 8, signOf(x)) * shiftRight(x[1] << 8, 8, signOf(x));
}

// Each of the selector's four low nibbles picks one of the eight bytes of the first two arguments.
Term permuteBytes(const Call &x) {
  const Term bytes = toInteger(x[0], 64, Sign::Unsigned) | (toInteger(x[1], 64) << 32);
  Term result = 0;
  for (int byte = 0; byte < 4; ++byte) {
    const Term shift = toInteger(((x[2] >> (4 * byte)) & 7) << 3, 64);
    result = result | ((toInteger(bytes >> shift, 32) & 0xff) << (8 * byte));
  }
  return result;
}

constexpr auto kFunctions = std::to_array<Function>({
    {"exp", "r", [](const Call &x) { return vectorOrLibm(x, [&] { return exp(x[0], *x.unit); }); }},
    {"exp2", "r",
     [](const Call &x) { return vectorOrLibm(x, [&] { return exp2(x[0], *x.unit); }); }},
    {"exp10", "r", elementary<exp10>},
    {"expm1", "r", elementary<expm1>},
    {"log", "r", elementary<log>},
    {"log2", "r", elementary<log2>},
    {"log10", "r", elementary<log10>},
    {"log1p", "r", elementary<log1p>},
    {"erf", "r", elementary<erf>},
    {"sinh", "r", elementary<sinh>},
    {"cosh", "r", elementary<cosh>},
    {"tanh", "r", elementary<tanh>},
    {"sin", "r", elementary<sin>},
    {"cos", "r", elementary<cos>},
    {"pow powf", "rr", power},
    {"powi fpowi", "ri", power},
    {"rsqrt", "r", [](const Call &x) { return 1 / sqrt(x[0]); }},

    {"tan asin acos atan asinh acosh atanh cbrt erfc lgamma tgamma j0 j1 y0 y1 logb", "r", libm},
    {"atan2 hypot fmod remainder nextafter", "rr", libm},
    {"ldexp scalbn", "ri", libm},
    {"jn yn", "ir", libm},

    {"sinpi cospi erfinv erfcinv erfcx normcdf normcdfinv cyl_bessel_i0 cyl_bessel_i1", "r",
     inDouble<deviceLibrary>},
    {"ilogb", "r",
     [](const Call &x) { // C leaves the results for zero and NaN to the platform.
       const Term exponent = callLibm(x.name, x.arguments, x.real(), x[0].integerType(32));
       return select(abs(x[0]) > 0, exponent, std::numeric_limits<std::int32_t>::min());
     }},
    {"rcbrt", "r", inDouble<reciprocalCbrt>},
    {"rhypot", "rr", inDouble<reciprocalNorm>},
    {"norm3d", "rrr", inDouble<norm>},
    {"rnorm3d", "rrr", inDouble<reciprocalNorm>},
    {"norm4d", "rrrr", inDouble<norm>},
    {"rnorm4d", "rrrr", inDouble<reciprocalNorm>},

    {"fabs", "r", unary<math::AbsFOp>},
    {"sqrt", "r", unary<math::SqrtOp>},
    {"floor", "r", unary<math::FloorOp>},
    {"ceil", "r", unary<math::CeilOp>},
    {"trunc", "r", unary<math::TruncOp>},
    {"round llround", "r", unary<math::RoundOp>},
    {"rint llrint nearbyint", "r", unary<math::RoundEvenOp>},
    {"fma", "rrr", [](const Call &x) { return fma(x[0], x[1], x[2]); }},
    {"copysign", "rr", [](const Call &x) { return copySign(x[0], x[1]); }},
    {"fdivide", "rr", [](const Call &x) { return x[0] / x[1]; }},
    {"rcp64h", "r", [](const Call &x) { return 1 / x[0]; }},
    {"fdim", "rr", [](const Call &x) { return select(x[0] <= x[1], 0, x[0] - x[1]); }},
    {"saturate", "r", [](const Call &x) { return select(x[0] > 0, atMost(x[0], 1), 0); }},
    {"isnan isnand", "r", [](const Call &x) { return isNaN(x[0]); }},
    {"isinf isinfd", "r", [](const Call &x) { return abs(x[0]) == kInfinity; }},
    {"finite isfinite isfinited", "r", [](const Call &x) { return abs(x[0]) < kInfinity; }},
    {"signbit signbitd", "r", [](const Call &x) { return asBits(x[0]) < 0; }},

    {"float_as_int float_as_uint double_as_longlong double2loint", "r",
     [](const Call &x) { return asBits(x[0]); }},
    {"double2hiint", "r", [](const Call &x) { return asBits(toFloat(x[0], 64)) >> 32; }},
    {"int_as_float uint_as_float longlong_as_double", "n",
     [](const Call &x) { return asFloat(x[0]); }},
    {"hiloint2double", "ii",
     [](const Call &x) {
       return asFloat((extend(x, 0) << 32) | toInteger(x[1], 64, Sign::Unsigned));
     }},

    {"abs llabs", "n", unary<math::AbsIOp>},
    {"clz clzll", "n", unary<math::CountLeadingZerosOp>},
    {"popc popcll", "n", unary<math::CtPopOp>},
    {"ffs ffsll", "n",
     [](const Call &x) { return select(x[0] == 0, 0, unary<math::CountTrailingZerosOp>(x) + 1); }},
    {"brev brevll", "n",
     [](const Call &x) { return call("llvm.bitreverse", x.arguments, x[0].elementType()); }},
    {"byte_perm", "iii", permuteBytes},
    {"mulhi umulhi", "ii", [](const Call &x) { return multiplyHigh(x[0], x[1], signOf(x)); }},
    {"mul64hi umul64hi", "ll", [](const Call &x) { return multiplyHigh(x[0], x[1], signOf(x)); }},
    {"mul24 umul24", "ii", multiply24},
    {"sad usad", "iii",
     [](const Call &x) { return abs(extend(x, 0) - extend(x, 1)) + extend(x, 2); }},
    {"hadd uhadd", "ii", [](const Call &x) { return (extend(x, 0) + extend(x, 1)) >> 1; }},
    {"rhadd urhadd", "ii", [](const Call &x) { return (extend(x, 0) + extend(x, 1) + 1) >> 1; }},
});

bool accepts(StringRef parameters, Terms arguments) {
  if (parameters.size() != arguments.size())
    return false;
  Type real;
  for (const auto [letter, argument] : llvm::zip(parameters, arguments)) {
    const Type type = argument.elementType();
    if (letter == 'r') {
      if (!isa<Float32Type, Float64Type>(type) || (real && real != type))
        return false;
      real = type;
    } else if (!type.isInteger(letter == 'l' ? 64 : 32) &&
               !type.isInteger(letter == 'i' ? 32 : 64)) {
      return false;
    }
  }
  return true;
}

// The values are those of C's FLT_ROUNDS, which device/maths takes.
enum class Direction : std::uint8_t { TowardZero, Nearest, Up, Down };

Term roundToIntegral(const Term &x, Direction direction) {
  switch (direction) {
  case Direction::TowardZero:
    return x;
  case Direction::Nearest:
    return x.create<math::RoundEvenOp>(x.value());
  case Direction::Up:
    return x.create<math::CeilOp>(x.value());
  case Direction::Down:
    return x.create<math::FloorOp>(x.value());
  }
  llvm_unreachable("every direction is handled");
}

Term callDirected(StringRef name, Terms arguments, Type result, Direction direction) {
  SmallVector<Term> all(arguments);
  all.push_back(all[0].constant(static_cast<int>(direction), all[0].integerType(32)));
  return call(kDevicePrefix + name + (result.isF32() ? "f" : ""), all, result);
}

// `name` is like "float2uint".
std::optional<Term> convertDirected(StringRef name, const Term &x, Type result,
                                    Direction direction) {
  const Sign sign = name.starts_with("u") || name.contains("2u") ? Sign::Unsigned : Sign::Signed;
  if (!isa<FloatType>(result)) {
    if (!x.isFloat())
      return std::nullopt;
    return convert(roundToIntegral(x, direction), result, sign);
  }
  if (direction == Direction::Nearest)
    return convert(x, result, sign);
  if (x.isFloat())
    return callDirected("from_double", toFloat(x, 64), x.floatType(32), direction);
  return callDirected(sign == Sign::Signed ? "from_signed" : "from_unsigned",
                      toInteger(x, 64, sign), result, direction);
}

// `name` is like "fadd", "dsqrt" or "fmaf".
std::optional<Term> computeDirected(StringRef name, Terms x, Direction direction) {
  const StringRef operation = name.starts_with("fma") ? "fma" : name.substr(1);
  const StringRef parameters = llvm::StringSwitch<StringRef>(operation)
                                   .Cases({"rcp", "sqrt", "rsqrt"}, "r")
                                   .Cases({"add", "sub", "mul", "div"}, "rr")
                                   .Case("fma", "rrr")
                                   .Default("");
  if (!accepts(parameters, x))
    return std::nullopt;
  const Type real = x[0].elementType();
  if (operation == "rsqrt")
    return convert(1 / sqrt(toFloat(x[0], 64)), real);
  // These functions promise never to fuse with a neighbour, which an explicit FMA cannot.
  if (operation == "add" || operation == "sub")
    return computeDirected("fma", {x[0], x[0].like(1), operation == "add" ? x[1] : -x[1]},
                           direction);
  if (operation == "rcp")
    return computeDirected("fdiv", {x[0].like(1), x[0]}, direction);
  if (direction != Direction::Nearest)
    return callDirected(operation, x, real, direction);
  if (operation == "fma")
    return fma(x[0], x[1], x[2]);
  if (operation == "mul")
    return fma(x[0], x[1], -0.0);
  return operation == "div" ? x[0] / x[1] : sqrt(x[0]);
}

} // namespace

Term multiplyHigh(const Term &a, const Term &b, Sign sign) {
  const unsigned width = a.width();
  if (width <= 32)
    return toInteger((toInteger(a, 2 * width, sign) * toInteger(b, 2 * width, sign)) >> width,
                     width);
  const auto low = [](const Term &x) { return x & 0xffffffffU; };
  const Term first = ((a >> 32) * low(b)) + ((low(a) * low(b)) >> 32);
  const Term second = (low(a) * (b >> 32)) + low(first);
  const Term high = ((a >> 32) * (b >> 32)) + (first >> 32) + (second >> 32);
  return sign == Sign::Signed ? high - select(a < 0, b, 0) - select(b < 0, a, 0) : high;
}

std::optional<Term> applyFunction(StringRef name, Terms arguments, const VectorUnit &unit) {
  for (const Function &function : kFunctions)
    if (llvm::is_contained(llvm::split(function.names, ' '), name) &&
        accepts(function.parameters, arguments))
      return function.expand({.name = name, .arguments = arguments, .unit = &unit});
  return std::nullopt;
}

std::optional<Term> applyLibdevice(StringRef symbol, Terms arguments, Type result,
                                   const VectorUnit &unit) {
  const auto [stem, suffix] = symbol.rsplit('_');
  if (const auto direction = llvm::StringSwitch<std::optional<Direction>>(suffix)
                                 .Case("rz", Direction::TowardZero)
                                 .Case("rn", Direction::Nearest)
                                 .Case("ru", Direction::Up)
                                 .Case("rd", Direction::Down)
                                 .Default(std::nullopt)) {
    if (stem.contains('2') && (accepts("r", arguments) || accepts("n", arguments)))
      return convertDirected(stem, arguments[0], result, *direction);
    return computeDirected(stem, arguments, *direction);
  }
  symbol.consume_front("fast_");
  if (llvm::any_of(arguments, [](const Term &x) { return x.elementType().isF32(); }))
    symbol.consume_back("f");
  return applyFunction(symbol, arguments, unit);
}

} // namespace tilewire::formula
