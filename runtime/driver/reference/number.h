// The types of elements. A value is kept as its bits, zero-extended to a word.

#ifndef TILEWIRE_RUNTIME_DRIVER_REFERENCE_NUMBER_H
#define TILEWIRE_RUNTIME_DRIVER_REFERENCE_NUMBER_H

#include <cstdint>
#include <string_view>

namespace tilewire::mosaic {

using Word = uint64_t;

struct Number {
  // What a float does with its largest exponent.
  enum class Top : uint8_t { Infinite, OneNaN, Finite };

  // Finds a type by MLIR's name for it, or returns null.
  static const Number *find(std::string_view name);

  [[nodiscard]] bool isFloat() const { return exponentBits != 0; }
  [[nodiscard]] Word wrap(Word value) const { return value & (~Word{0} >> (64 - bits)); }
  [[nodiscard]] int64_t toSigned(Word value) const {
    return static_cast<int64_t>(value << (64 - bits)) >> (64 - bits);
  }
  // An integer is taken as signed.
  [[nodiscard]] double decode(Word value) const;
  // Rounds to nearest, ties to even. An integer wraps.
  [[nodiscard]] Word encode(double value) const;

  std::string_view name;
  int bits;
  int exponentBits = 0, mantissaBits = 0;
  Top top = Top::Infinite;
  int storageBits = bits;
};

enum class Combiner : uint8_t {
  Replace,
  Add,
  Multiply,
  // Signed for integers. For floats a NaN loses, unless it is said to win.
  Min,
  Max,
  MinOrNaN,
  MaxOrNaN,
  // The rest are for integers alone.
  UnsignedMin,
  UnsignedMax,
  And,
  Or,
  Xor,
  // These count from 0 to the operand, and wrap.
  Increment,
  Decrement,
};

Word combine(Combiner combiner, const Number &number, Word old, Word operand);

} // namespace tilewire::mosaic

#endif // TILEWIRE_RUNTIME_DRIVER_REFERENCE_NUMBER_H
