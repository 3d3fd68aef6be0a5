// Builds elementwise IR from C++ expressions, so that a formula reads as a formula.

#ifndef TILEWIRE_COMPILER_DIALECT_TRITON_TRANSFORMS_EXPANDMATH_FORMULA_H
#define TILEWIRE_COMPILER_DIALECT_TRITON_TRANSFORMS_EXPANDMATH_FORMULA_H

#include "mlir/IR/Builders.h"
#include "mlir/IR/BuiltinTypes.h"

#include <concepts>
#include <cstdint>

namespace tilewire::formula {

// A scalar or a tensor in the IR, or a literal that takes the type of the operand beside it.
//
// C++ leaves the order of a call's arguments to the compiler, so the order of the operations of
// one expression is not fixed either; their values are.
class Term {
public:
  Term(mlir::ImplicitLocOpBuilder &builder, mlir::Value value) : builder(&builder), ir(value) {}
  Term(double literal) : real(literal) {}
  template <std::integral Integer>
  Term(Integer literal)
      : real(static_cast<double>(literal)), integer(static_cast<std::int64_t>(literal)) {}

  [[nodiscard]] mlir::Value value() const { return ir; }
  [[nodiscard]] mlir::Type elementType() const;
  [[nodiscard]] unsigned width() const { return elementType().getIntOrFloatBitWidth(); }
  [[nodiscard]] bool isFloat() const { return mlir::isa<mlir::FloatType>(elementType()); }
  [[nodiscard]] bool isLiteral() const { return !ir; }

  [[nodiscard]] mlir::Type integerType(unsigned bits) const;
  // f16, f32 or f64.
  [[nodiscard]] mlir::Type floatType(unsigned bits) const;

  // `other`, made a constant of this term's type if it is a literal.
  [[nodiscard]] Term like(const Term &other) const;
  // A constant of this term's shape.
  [[nodiscard]] Term constant(const Term &literal, mlir::Type element) const;

  // This term's shape with other elements.
  [[nodiscard]] mlir::Type shaped(mlir::Type element) const;

  template <typename Op, typename... Arguments>
  [[nodiscard]] Term create(const Arguments &...arguments) const {
    return {*builder, Op::create(*builder, arguments...)};
  }

private:
  mlir::ImplicitLocOpBuilder *builder = nullptr;
  mlir::Value ir;
  double real = 0;
  std::int64_t integer = 0;
};

using Terms = llvm::ArrayRef<Term>;

enum class Sign : std::uint8_t { Signed, Unsigned };

Term operator+(const Term &a, const Term &b);
Term operator-(const Term &a, const Term &b);
Term operator*(const Term &a, const Term &b);
Term operator/(const Term &a, const Term &b);
Term operator-(const Term &a);
Term operator&(const Term &a, const Term &b);
Term operator|(const Term &a, const Term &b);
Term operator^(const Term &a, const Term &b);
Term operator<<(const Term &a, const Term &b);
// Shifts zeros in.
Term operator>>(const Term &a, const Term &b);
Term shiftRight(const Term &a, const Term &b, Sign sign);

// Integers compare as signed. As in C, only `!=` holds of a NaN.
Term operator==(const Term &a, const Term &b);
Term operator!=(const Term &a, const Term &b);
Term operator<(const Term &a, const Term &b);
Term operator<=(const Term &a, const Term &b);
Term operator>(const Term &a, const Term &b);
Term operator>=(const Term &a, const Term &b);
Term isNaN(const Term &x);

Term select(const Term &condition, const Term &a, const Term &b);
// These two pass a NaN in `x` on, and are one instruction on x86.
Term atLeast(const Term &x, const Term &low);
Term atMost(const Term &x, const Term &high);

Term fma(const Term &a, const Term &b, const Term &c);
Term abs(const Term &x);
Term sqrt(const Term &x);
Term copySign(const Term &magnitude, const Term &sign);
// Horner's rule; the lowest power comes first.
Term polynomial(const Term &x, llvm::ArrayRef<double> coefficients);

Term bitcast(const Term &x, mlir::Type element);
Term asBits(const Term &x);
Term asFloat(const Term &bits);
// One `arith` conversion, or none if the type is already right.
Term convert(const Term &x, mlir::Type element, Sign sign = Sign::Signed);
Term toFloat(const Term &x, unsigned bits, Sign sign = Sign::Signed);
Term toInteger(const Term &x, unsigned bits, Sign sign = Sign::Signed);

// Calls a pure function on each element.
Term call(const llvm::Twine &symbol, Terms arguments, mlir::Type element);
// Calls it only where `mask` is set, and gives `fallback` elsewhere.
Term callWhere(const Term &mask, llvm::StringRef symbol, const Term &argument,
               const Term &fallback);

} // namespace tilewire::formula

#endif // TILEWIRE_COMPILER_DIALECT_TRITON_TRANSFORMS_EXPANDMATH_FORMULA_H
