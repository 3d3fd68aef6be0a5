// Replaces each operation that no CPU has with a formula. Narrow floats are computed in f32 and
// rounded back, which for + - * / and sqrt gives the correctly rounded result.

#include "compiler/Dialect/Triton/Transforms/ExpandMath/FloatConversion.h"
#include "compiler/Dialect/Triton/Transforms/ExpandMath/Formula.h"
#include "compiler/Dialect/Triton/Transforms/ExpandMath/Functions.h"
#include "compiler/Dialect/Triton/Transforms/Passes.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace tilewire::tt {
namespace {

using namespace formula;

bool isNativeMath(Operation *op) {
  return isa<math::FmaOp, math::AbsFOp, math::AbsIOp, math::SqrtOp, math::FloorOp, math::CeilOp,
             math::TruncOp, math::RoundOp, math::RoundEvenOp, math::CopySignOp,
             math::CountLeadingZerosOp, math::CountTrailingZerosOp, math::CtPopOp>(op);
}

bool isMath(Operation *op) { return isa_and_present<math::MathDialect>(op->getDialect()); }

bool needsExpansion(Operation *op) {
  if (auto call = dyn_cast<ExternElementwiseOp>(op))
    return call.getSymbol().starts_with(kLibdevicePrefix);
  if (isa<FpToFpOp, ClampFOp, PreciseSqrtOp, PreciseDivFOp, ApproxDivFOp, MulhiUIOp, arith::RemFOp>(
          op) ||
      (isMath(op) && !isNativeMath(op)))
    return true;
  if (!(isMath(op) || isa_and_present<arith::ArithDialect>(op->getDialect())) ||
      isa<arith::ConstantOp, arith::BitcastOp, arith::SelectOp>(op))
    return false;
  const auto isNarrow = [](Type type) { return isNarrowFloat(getElementTypeOrSelf(type)); };
  if (auto truncation = dyn_cast<arith::TruncFOp>(op); truncation && truncation.getRoundingmode())
    return true;
  return llvm::any_of(op->getOperandTypes(), isNarrow) ||
         llvm::any_of(op->getResultTypes(), isNarrow);
}

// Builds the value of one operation. Floating-point results may be wider than the operation's.
class Expander {
public:
  Expander(Operation *op, const VectorUnit &unit)
      : op(op), unit(&unit), builder(op->getLoc(), op),
        result(getElementTypeOrSelf(op->getResult(0))) {}

  LogicalResult run() {
    if (failed(checkTypes()))
      return failure();
    std::optional<Term> value = build();
    if (!value)
      return unsupported();
    if (value->isFloat() && isa<FloatType>(result))
      value = convertFloat(*value, result, *unit);
    else
      value = convert(*value, result, value->width() == 1 ? Sign::Unsigned : Sign::Signed);
    if (value->value().getType() != op->getResult(0).getType())
      return unsupported();
    IRRewriter(op).replaceOp(op, value->value());
    return success();
  }

private:
  LogicalResult checkTypes() {
    const auto isUsable = [](Type element, bool (*isKnownFloat)(Type)) {
      return element.isSignlessInteger() || isKnownFloat(element);
    };
    if (op->getNumOperands() == 0 || !isUsable(result, canConvertTo))
      return unsupported();
    const Type shape = Term(builder, op->getResult(0)).shaped(result);
    for (const Value value : op->getOperands())
      if (!isUsable(getElementTypeOrSelf(value), canConvertFrom) ||
          Term(builder, value).shaped(result) != shape)
        return unsupported();
    return success();
  }

  LogicalResult unsupported() {
    auto call = dyn_cast<ExternElementwiseOp>(op);
    return emitError(op->getLoc())
           << "`" << (call ? call.getSymbol() : op->getName().getStringRef())
           << "` is not available on the CPU with the type "
           << builder.getFunctionType(op->getOperandTypes(), op->getResultTypes());
  }

  Term operand(unsigned index) { return {builder, op->getOperand(index)}; }

  SmallVector<Term> wideOperands() {
    return llvm::map_to_vector(op->getOperands(),
                               [&](Value x) { return widen({builder, x}, *unit); });
  }

  std::optional<Term> build() {
    return TypeSwitch<Operation *, std::optional<Term>>(op)
        .Case([&](FpToFpOp cast) {
          const bool towardZero = cast.getRounding() == "rtz";
          return convertFloat(operand(0), result, *unit,
                              towardZero ? Rounding::TowardZero : Rounding::NearestEven);
        })
        .Case([&](arith::TruncFOp cast) { return truncate(cast.getRoundingmode()); })
        .Case([&](arith::ExtFOp) { return operand(0); })
        .Case([&](arith::SIToFPOp) {
          return convertIntegerToFloat(operand(0), result, Sign::Signed, *unit);
        })
        .Case([&](arith::UIToFPOp) {
          return convertIntegerToFloat(operand(0), result, Sign::Unsigned, *unit);
        })
        .Case<math::AbsFOp, arith::NegFOp>([&](Operation *) { return changeSign(); })
        .Case([&](ClampFOp clamp) {
          return clamp.getPropagateNan() == "all"
                     ? clampWith<arith::MaximumFOp, arith::MinimumFOp>()
                     : clampWith<arith::MaxNumFOp, arith::MinNumFOp>();
        })
        .Case([&](PreciseSqrtOp) { return sqrt(widen(operand(0), *unit)); })
        .Case<PreciseDivFOp, ApproxDivFOp>(
            [&](Operation *) { return widen(operand(0), *unit) / widen(operand(1), *unit); })
        .Case([&](MulhiUIOp) { return multiplyHigh(operand(0), operand(1), Sign::Unsigned); })
        .Case([&](arith::RemFOp) { return applyFunction("fmod", wideOperands(), *unit); })
        .Case([&](ExternElementwiseOp call) {
          return applyLibdevice(call.getSymbol().drop_front(kLibdevicePrefix.size()),
                                wideOperands(), result, *unit);
        })
        .Default([&](Operation *) -> std::optional<Term> {
          if (isMath(op) && !isNativeMath(op))
            return applyFunction(op->getName().stripDialect(), wideOperands(), *unit);
          return inSingle();
        });
  }

  std::optional<Term> truncate(std::optional<arith::RoundingMode> mode) {
    if (mode == arith::RoundingMode::toward_zero)
      return convertFloat(operand(0), result, *unit, Rounding::TowardZero);
    if (mode && mode != arith::RoundingMode::to_nearest_even)
      return std::nullopt;
    return operand(0);
  }

  // Works on the bits, so that an fp8 infinity does not saturate.
  std::optional<Term> changeSign() {
    if (isa<Float8E4M3FNUZType, Float8E5M2FNUZType, Float8E4M3B11FNUZType>(result))
      return inSingle();
    const Term bits = asBits(operand(0));
    const int sign = 1 << (bits.width() - 1);
    return bitcast(isa<math::AbsFOp>(op) ? bits & (sign - 1) : bits ^ sign, result);
  }

  template <typename MaxOp, typename MinOp>
  Term clampWith() {
    const SmallVector<Term> x = wideOperands();
    return x[0].create<MinOp>(x[0].create<MaxOp>(x[0].value(), x[1].value()).value(), x[2].value());
  }

  // The same operation on f32.
  std::optional<Term> inSingle() {
    if (isa<arith::ScalingExtFOp, arith::ScalingTruncFOp>(op))
      return std::nullopt;
    const SmallVector<Term> wide = wideOperands();
    Operation *copy = builder.clone(*op);
    for (const auto [index, value] : llvm::enumerate(wide))
      copy->setOperand(index, value.value());
    if (isNarrowFloat(result))
      copy->getResult(0).setType(wide[0].value().getType());
    return Term(builder, copy->getResult(0));
  }

  Operation *op;
  const VectorUnit *unit;
  ImplicitLocOpBuilder builder;
  Type result;
};

} // namespace

#define GEN_PASS_DEF_EXPANDMATH
#include "compiler/Dialect/Triton/Transforms/Passes.h.inc"

struct ExpandMath : impl::ExpandMathBase<ExpandMath> {
  using Base::Base;

  void runOnOperation() override {
    SmallVector<Operation *> pending;
    for (FuncOp kernel : getOperation().getOps<FuncOp>())
      kernel.walk([&](Operation *op) {
        if (needsExpansion(op))
          pending.push_back(op);
      });
    for (Operation *op : pending)
      if (failed(Expander(op, *unit).run()))
        return signalPassFailure();
  }
};

} // namespace tilewire::tt
