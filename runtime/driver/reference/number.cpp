#include "runtime/driver/reference/number.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>

namespace tilewire::mosaic {
namespace {

using enum Number::Top;

constexpr auto kNumbers = std::to_array<Number>({
    {.name = "i1", .bits = 1, .storageBits = 8},
    {"i2", 2},
    {"i4", 4},
    {"i8", 8},
    {"i16", 16},
    {"i32", 32},
    {"i64", 64},
    {"f4E2M1FN", 4, 2, 1, Finite},
    {"f8E4M3FN", 8, 4, 3, OneNaN},
    {"f8E5M2", 8, 5, 2},
    {"f8E8M0FNU", 8, 8, 0, OneNaN},
    {"f16", 16, 5, 10},
    {"bf16", 16, 8, 7},
    // It takes 32 bits, and only a matrix product ignores the low ones.
    {"tf32", 32, 8, 23},
    {"f32", 32, 8, 23},
    {"f64", 64, 11, 52},
});

constexpr Word ones(int count) { return (Word{1} << count) - 1; }

double powerOfTwo(int exponent) { return std::bit_cast<double>(Word(exponent + 1023) << 52); }

// As IEEE 754's minimum, in which -0 is below 0.
double least(double left, double right, bool nanWins) {
  if (std::isnan(left) || std::isnan(right))
    return std::isnan(left) == nanWins ? left : right;
  return left < right || (left == right && std::signbit(left)) ? left : right;
}

} // namespace

const Number *Number::find(std::string_view name) {
  if (name.starts_with("ui") || name.starts_with("si"))
    name.remove_prefix(1);
  const auto *found = std::ranges::find(kNumbers, name, &Number::name);
  return found != kNumbers.end() ? found : nullptr;
}

double Number::decode(Word value) const {
  if (!isFloat())
    return static_cast<double>(toSigned(value));
  if (bits >= 32)
    return bits == 32 ? std::bit_cast<float>(static_cast<uint32_t>(value))
                      : std::bit_cast<double>(value);
  const int bias = static_cast<int>(ones(exponentBits - 1));
  const int exponent = static_cast<int>(value >> mantissaBits & ones(exponentBits));
  const Word mantissa = value & ones(mantissaBits);
  const double sign = (value >> (exponentBits + mantissaBits)) != 0 ? -1 : 1;
  if (exponent == 2 * bias + 1 && top == Infinite)
    return mantissa == 0 ? sign * HUGE_VAL : NAN;
  if (exponent == 2 * bias + 1 && top == OneNaN && mantissa == ones(mantissaBits))
    return NAN;
  // A format with no mantissa has no zero and no subnormals.
  const bool isNormal = exponent != 0 || mantissaBits == 0;
  return sign * static_cast<int>(mantissa + (isNormal ? Word{1} << mantissaBits : 0)) *
         powerOfTwo((isNormal ? exponent : 1) - bias - mantissaBits);
}

Word Number::encode(double value) const {
  if (!isFloat())
    return wrap(std::llrint(value));
  if (bits >= 32)
    return bits == 32 ? std::bit_cast<uint32_t>(static_cast<float>(value))
                      : std::bit_cast<Word>(value);
  const Word allOnes = ones(exponentBits + mantissaBits);
  const Word overflow = top == Infinite ? allOnes - ones(mantissaBits) : allOnes;
  const Word sign = std::signbit(value) ? allOnes + 1 : 0;
  if (std::isnan(value) || (mantissaBits == 0 && value <= 0))
    return allOnes;
  const int bias = static_cast<int>(ones(exponentBits - 1));
  const double size = std::min(std::fabs(value), powerOfTwo(bias + 2));
  const int lowest = mantissaBits == 0 ? -bias : 1 - bias;
  const int exponent = std::max(static_cast<int>(std::bit_cast<Word>(size) >> 52) - 1023, lowest);
  // A carry out of the mantissa moves on to the next exponent.
  const int64_t code = std::llrint(size * powerOfTwo(mantissaBits - exponent)) +
                       (exponent + bias - 1) * (int64_t{1} << mantissaBits);
  return sign | std::min<Word>(std::max<int64_t>(code, 0), overflow);
}

Word combine(Combiner combiner, const Number &number, Word old, Word operand) {
  using enum Combiner;
  const bool isFloat = number.isFloat();
  const double left = isFloat ? number.decode(old) : 0;
  const double right = isFloat ? number.decode(operand) : 0;
  const bool isLess = number.toSigned(old) < number.toSigned(operand);
  switch (combiner) {
  case Replace:
    return operand;
  case Add:
    return isFloat ? number.encode(left + right) : number.wrap(old + operand);
  case Multiply:
    return isFloat ? number.encode(left * right) : number.wrap(old * operand);
  case Min:
  case MinOrNaN:
    return isFloat ? number.encode(least(left, right, combiner == MinOrNaN))
                   : (isLess ? old : operand);
  case Max:
  case MaxOrNaN:
    return isFloat ? number.encode(-least(-left, -right, combiner == MaxOrNaN))
                   : (isLess ? operand : old);
  case UnsignedMin:
    return std::min(old, operand);
  case UnsignedMax:
    return std::max(old, operand);
  case And:
    return old & operand;
  case Or:
    return old | operand;
  case Xor:
    return old ^ operand;
  case Increment:
    return old >= operand ? 0 : old + 1;
  case Decrement:
    return old == 0 || old > operand ? operand : old - 1;
  }
  return operand;
}

} // namespace tilewire::mosaic
