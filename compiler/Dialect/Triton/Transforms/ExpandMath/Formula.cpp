#include "compiler/Dialect/Triton/Transforms/ExpandMath/Formula.h"

#include "compiler/Dialect/Triton/IR/Triton.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;

namespace tilewire::formula {

using enum arith::CmpFPredicate;
using enum arith::CmpIPredicate;

namespace {

template <typename FloatOp, typename IntegerOp = FloatOp>
Term binary(const Term &a, const Term &b) {
  const Term &typed = a.isLiteral() ? b : a;
  const Value lhs = typed.like(a).value();
  const Value rhs = typed.like(b).value();
  return typed.isFloat() ? typed.create<FloatOp>(lhs, rhs) : typed.create<IntegerOp>(lhs, rhs);
}

Term compare(const Term &a, const Term &b, arith::CmpFPredicate real,
             arith::CmpIPredicate integer) {
  const Value rhs = a.like(b).value();
  return a.isFloat() ? a.create<arith::CmpFOp>(real, a.value(), rhs)
                     : a.create<arith::CmpIOp>(integer, a.value(), rhs);
}

template <typename Op>
Term castWith(const Term &x, Type element) {
  return x.create<Op>(x.shaped(element), x.value());
}

template <typename SignedOp, typename UnsignedOp>
Term castWith(const Term &x, Type element, Sign sign) {
  return sign == Sign::Signed ? castWith<SignedOp>(x, element) : castWith<UnsignedOp>(x, element);
}

} // namespace

Type Term::elementType() const { return getElementTypeOrSelf(ir); }

Type Term::integerType(unsigned bits) const { return builder->getIntegerType(bits); }

Type Term::floatType(unsigned bits) const {
  if (bits == 16)
    return builder->getF16Type();
  return bits == 32 ? builder->getF32Type() : builder->getF64Type();
}

Term Term::like(const Term &other) const {
  return other.isLiteral() ? constant(other, elementType()) : other;
}

Term Term::constant(const Term &literal, Type element) const {
  TypedAttr attribute;
  if (isa<FloatType>(element))
    attribute = FloatAttr::get(element, literal.real);
  else
    attribute = IntegerAttr::get(
        element, APInt(64, literal.integer, true).trunc(element.getIntOrFloatBitWidth()));
  if (auto tensor = dyn_cast<ShapedType>(shaped(element)))
    attribute = DenseElementsAttr::get(tensor, static_cast<Attribute>(attribute));
  return create<arith::ConstantOp>(attribute);
}

Type Term::shaped(Type element) const { return tt::withElement(ir.getType(), element); }

Term operator+(const Term &a, const Term &b) { return binary<arith::AddFOp, arith::AddIOp>(a, b); }
Term operator-(const Term &a, const Term &b) { return binary<arith::SubFOp, arith::SubIOp>(a, b); }
Term operator*(const Term &a, const Term &b) { return binary<arith::MulFOp, arith::MulIOp>(a, b); }
Term operator/(const Term &a, const Term &b) { return binary<arith::DivFOp>(a, b); }
Term operator-(const Term &a) { return a.isFloat() ? a.create<arith::NegFOp>(a.value()) : 0 - a; }
Term operator&(const Term &a, const Term &b) { return binary<arith::AndIOp>(a, b); }
Term operator|(const Term &a, const Term &b) { return binary<arith::OrIOp>(a, b); }
Term operator^(const Term &a, const Term &b) { return binary<arith::XOrIOp>(a, b); }
Term operator<<(const Term &a, const Term &b) { return binary<arith::ShLIOp>(a, b); }
Term operator>>(const Term &a, const Term &b) { return binary<arith::ShRUIOp>(a, b); }

Term shiftRight(const Term &a, const Term &b, Sign sign) {
  return sign == Sign::Signed ? binary<arith::ShRSIOp>(a, b) : a >> b;
}

Term operator==(const Term &a, const Term &b) { return compare(a, b, OEQ, eq); }
Term operator!=(const Term &a, const Term &b) { return compare(a, b, UNE, ne); }
Term operator<(const Term &a, const Term &b) { return compare(a, b, OLT, slt); }
Term operator<=(const Term &a, const Term &b) { return compare(a, b, OLE, sle); }
Term operator>(const Term &a, const Term &b) { return compare(a, b, OGT, sgt); }
Term operator>=(const Term &a, const Term &b) { return compare(a, b, OGE, sge); }
Term isNaN(const Term &x) { return x.create<arith::CmpFOp>(UNO, x.value(), x.value()); }

Term select(const Term &condition, const Term &a, const Term &b) {
  const Term &typed = a.isLiteral() ? b : a;
  return typed.create<arith::SelectOp>(condition.value(), typed.like(a).value(),
                                       typed.like(b).value());
}

Term atLeast(const Term &x, const Term &low) {
  const Term bound = x.like(low);
  return select(x < bound, bound, x);
}

Term atMost(const Term &x, const Term &high) {
  const Term bound = x.like(high);
  return select(x > bound, bound, x);
}

Term fma(const Term &a, const Term &b, const Term &c) {
  return a.create<math::FmaOp>(a.value(), a.like(b).value(), a.like(c).value());
}

Term abs(const Term &x) {
  return x.isFloat() ? x.create<math::AbsFOp>(x.value()) : x.create<math::AbsIOp>(x.value());
}

Term sqrt(const Term &x) { return x.create<math::SqrtOp>(x.value()); }

Term copySign(const Term &magnitude, const Term &sign) {
  return binary<math::CopySignOp>(magnitude, sign);
}

Term polynomial(const Term &x, ArrayRef<double> coefficients) {
  Term sum = coefficients.back();
  for (const double coefficient : llvm::reverse(coefficients.drop_back()))
    sum = fma(x, sum, coefficient);
  return sum;
}

Term bitcast(const Term &x, Type element) { return castWith<arith::BitcastOp>(x, element); }
Term asBits(const Term &x) { return bitcast(x, x.integerType(x.width())); }
Term asFloat(const Term &bits) { return bitcast(bits, bits.floatType(bits.width())); }

Term convert(const Term &x, Type element, Sign sign) {
  if (x.elementType() == element)
    return x;
  const bool widens = element.getIntOrFloatBitWidth() > x.width();
  if (x.isFloat() && isa<FloatType>(element))
    return widens ? castWith<arith::ExtFOp>(x, element) : castWith<arith::TruncFOp>(x, element);
  if (x.isFloat())
    return castWith<arith::FPToSIOp, arith::FPToUIOp>(x, element, sign);
  if (isa<FloatType>(element))
    return castWith<arith::SIToFPOp, arith::UIToFPOp>(x, element, sign);
  return widens ? castWith<arith::ExtSIOp, arith::ExtUIOp>(x, element, sign)
                : castWith<arith::TruncIOp>(x, element);
}

Term toFloat(const Term &x, unsigned bits, Sign sign) {
  return convert(x, x.floatType(bits), sign);
}

Term toInteger(const Term &x, unsigned bits, Sign sign) {
  return convert(x, x.integerType(bits), sign);
}

Term call(const Twine &symbol, Terms arguments, Type element) {
  const Term &first = arguments.front();
  const auto values = llvm::map_to_vector(arguments, [](const Term &x) { return x.value(); });
  const std::string name = symbol.str();
  return first.create<tt::ExternElementwiseOp>(first.shaped(element), ValueRange(values),
                                               StringRef(), StringRef(), StringRef(name), true);
}

Term callWhere(const Term &mask, StringRef symbol, const Term &argument, const Term &fallback) {
  const Value operand = argument.value();
  return mask.create<tt::MaskedCallOp>(fallback.value().getType(), mask.value(), fallback.value(),
                                       ValueRange(operand), symbol);
}

} // namespace tilewire::formula
