// No arithmetic traps or poisons, since a lane's result may be computed and never used. Dividing by
// zero gives some number. As on a GPU, a shift by the width or more shifts everything out, and a
// float that does not fit an integer saturates, with 0 for NaN.

#include "compiler/Conversion/VIRToLLVM/Passes.h"
#include "compiler/Dialect/VIR/IR/VIR.h"
#include "compiler/Support/ScalarBuilder.h"

#include "mlir/Dialect/MemRef/IR/MemRef.h"

#include <cmath>

using namespace mlir;

namespace tilewire {
namespace {

class Definition : ScalarBuilder {
public:
  Definition(Operation *op, const VectorUnit &unit)
      : ScalarBuilder(op), op(op), type(op->getResult(0).getType()),
        width(getElementTypeOrSelf(type).getIntOrFloatBitWidth()),
        isFixedVector(isa<VectorType>(type) && !unit.isScalable()) {}

  void divide(bool isSigned, bool isRemainder) {
    Value dividend = op->getOperand(0);
    Value divisor = op->getOperand(1);
    APInt known;
    if (matchPattern(divisor, m_ConstantInt(&known)) && !known.isZero() &&
        !(isSigned && known.isAllOnes()))
      return;
    divisor = LLVM::FreezeOp::create(*this, divisor);
    Value traps = compare(Predicate::eq, divisor, number(APInt::getZero(width)));
    if (isFixedVector && width <= 32)
      return divideAsFloats(dividend, select(traps, number(APInt(width, 1)), divisor), isSigned,
                            isRemainder);
    if (isSigned) {
      dividend = LLVM::FreezeOp::create(*this, dividend);
      traps = arith::OrIOp::create(
          *this, traps,
          arith::AndIOp::create(
              *this, compare(Predicate::eq, divisor, number(APInt::getAllOnes(width))),
              compare(Predicate::eq, dividend, number(APInt::getSignedMinValue(width)))));
    }
    op->setOperands({dividend, select(traps, number(APInt(width, 1)), divisor)});
  }

  void shift() {
    Value distance = op->getOperand(1);
    APInt known;
    if (matchPattern(distance, m_ConstantInt(&known)) && known.ult(width))
      return;
    Value most = number(APInt(width, width - 1));
    if (isa<arith::ShRSIOp>(op))
      return op->setOperand(1, arith::MinUIOp::create(*this, distance, most));
    replace(select(compare(Predicate::ule, distance, most), clone(*op)->getResult(0),
                   number(APInt::getZero(width))));
  }

  // A result narrower than 32 bits is the low part of a signed 32-bit one.
  void convert(bool isSigned) {
    Value source = op->getOperand(0);
    Type narrow = type;
    isSigned |= width < 32;
    width = std::max(width, 32U);
    type = like(getIntegerType(width));
    Value result = isFixedVector ? saturate(source, isSigned)
                                 : vir::createCall(*this, getLoc(),
                                                   isSigned ? "llvm.fptosi.sat" : "llvm.fptoui.sat",
                                                   type, source);
    replace(narrow == type ? result : arith::TruncIOp::create(*this, narrow, result));
  }

private:
  [[nodiscard]] Type like(Type element) const {
    auto vector = dyn_cast<VectorType>(type);
    return vector ? vector.clone(element) : element;
  }

  Value splat(TypedAttr value) {
    auto vector = dyn_cast<VectorType>(like(value.getType()));
    return constant(vector ? TypedAttr(DenseElementsAttr::get(vector, Attribute(value))) : value);
  }

  Value number(const APInt &value) {
    return splat(getIntegerAttr(getElementTypeOrSelf(type), value));
  }

  void replace(Value value) { IRRewriter(op).replaceOp(op, value); }

  // These units have no integer division, and a float with bits to spare truncates to the exact
  // quotient.
  void divideAsFloats(Value dividend, Value divisor, bool isSigned, bool isRemainder) {
    Type floats = like(width <= 16 ? Type(getF32Type()) : getF64Type());
    auto toFloat = [&](Value value) {
      return isSigned ? Value(arith::SIToFPOp::create(*this, floats, value))
                      : arith::UIToFPOp::create(*this, floats, value);
    };
    Value ratio = arith::DivFOp::create(*this, toFloat(dividend), toFloat(divisor));
    Type whole = like(getI32Type());
    Value quotient = LLVM::FreezeOp::create(
        *this, isSigned || width < 32 ? Value(arith::FPToSIOp::create(*this, whole, ratio))
                                      : arith::FPToUIOp::create(*this, whole, ratio));
    if (whole != type)
      quotient = arith::TruncIOp::create(*this, type, quotient);
    replace(isRemainder ? sub(dividend, mul(quotient, divisor)) : quotient);
  }

  // LLVM's saturating intrinsics go lane by lane on x86.
  Value saturate(Value source, bool isSigned) {
    using enum arith::CmpFPredicate;
    double top = std::ldexp(1.0, static_cast<int>(width) - (isSigned ? 1 : 0));
    auto test = [&](arith::CmpFPredicate predicate, double edge) -> Value {
      return arith::CmpFOp::create(*this, predicate, source,
                                   splat(getFloatAttr(getElementTypeOrSelf(source), edge)));
    };
    Value result = isSigned ? Value(arith::FPToSIOp::create(*this, type, source))
                            : arith::FPToUIOp::create(*this, type, source);
    if (isSigned)
      result = select(test(OLE, -top), number(APInt::getSignedMinValue(width)), result);
    result = select(test(isSigned ? UNO : ULE, 0), number(APInt::getZero(width)), result);
    return select(test(OGE, top),
                  number(isSigned ? APInt::getSignedMaxValue(width) : APInt::getMaxValue(width)),
                  result);
  }

  Operation *op;
  Type type;
  unsigned width;
  bool isFixedVector;
};

} // namespace

#define GEN_PASS_DEF_DEFINEARITHMETIC
#include "compiler/Conversion/VIRToLLVM/Passes.h.inc"

struct DefineArithmetic : impl::DefineArithmeticBase<DefineArithmetic> {
  using Base::Base;

  void runOnOperation() override {
    getOperation().walk([&](Operation *op) {
      if (op->getNumResults() != 1 || !getElementTypeOrSelf(op->getResult(0)).isInteger())
        return;
      if (isa<arith::DivSIOp, arith::DivUIOp, arith::RemSIOp, arith::RemUIOp>(op))
        Definition(op, *unit).divide(isa<arith::DivSIOp, arith::RemSIOp>(op),
                                     isa<arith::RemSIOp, arith::RemUIOp>(op));
      else if (isa<arith::ShLIOp, arith::ShRSIOp, arith::ShRUIOp>(op))
        Definition(op, *unit).shift();
      else if (isa<arith::FPToSIOp, arith::FPToUIOp>(op))
        Definition(op, *unit).convert(isa<arith::FPToSIOp>(op));
    });
  }
};

} // namespace tilewire
