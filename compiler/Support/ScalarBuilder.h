// A builder of scalar integer arithmetic that folds as it goes, so that what is known before the
// kernel runs can be read back as a constant.

#ifndef TILEWIRE_COMPILER_SUPPORT_SCALARBUILDER_H
#define TILEWIRE_COMPILER_SUPPORT_SCALARBUILDER_H

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"
#include "mlir/IR/ImplicitLocOpBuilder.h"
#include "mlir/IR/Matchers.h"

namespace tilewire {

using Predicate = mlir::arith::CmpIPredicate;

inline std::optional<int64_t> constantOf(mlir::Value value) {
  return mlir::getConstantIntValue(value);
}
inline bool isConstant(mlir::Value value, int64_t number) { return constantOf(value) == number; }

// A null condition is true.
inline bool isAlways(mlir::Value condition) {
  return !condition || mlir::matchPattern(condition, mlir::m_One());
}
inline bool isNever(mlir::Value condition) {
  return condition && mlir::matchPattern(condition, mlir::m_Zero());
}

class ScalarBuilder : public mlir::ImplicitLocOpBuilder {
public:
  using Value = mlir::Value;

  explicit ScalarBuilder(mlir::Operation *before)
      : ImplicitLocOpBuilder(before->getLoc(), before) {}

  Value constant(mlir::TypedAttr value) { return mlir::arith::ConstantOp::create(*this, value); }
  Value constant(mlir::Type type, int64_t value) { return constant(getIntegerAttr(type, value)); }
  Value zero(mlir::Type type) { return constant(getZeroAttr(type)); }
  Value i64(int64_t value) { return constant(getI64Type(), value); }

  Value add(Value a, Value b) { return commute<mlir::arith::AddIOp>(a, b); }
  Value sub(Value a, Value b) { return createOrFold<mlir::arith::SubIOp>(a, b); }
  Value mul(Value a, Value b) { return commute<mlir::arith::MulIOp>(a, b); }
  Value min(Value a, Value b) { return commute<mlir::arith::MinSIOp>(a, b); }
  Value max(Value a, Value b) { return commute<mlir::arith::MaxSIOp>(a, b); }
  Value add(Value a, int64_t b) { return add(a, constant(a.getType(), b)); }
  Value mul(Value a, int64_t b) { return mul(a, constant(a.getType(), b)); }

  Value compare(Predicate predicate, Value a, Value b) {
    return createOrFold<mlir::arith::CmpIOp>(predicate, a, b);
  }
  Value compare(Predicate predicate, Value a, int64_t b) {
    return compare(predicate, a, constant(a.getType(), b));
  }

  Value both(Value a, Value b) {
    return isAlways(a) ? b : isAlways(b) ? a : commute<mlir::arith::AndIOp>(a, b);
  }
  Value either(Value a, Value b) {
    return isAlways(a) || isAlways(b) ? Value() : commute<mlir::arith::OrIOp>(a, b);
  }
  Value negate(Value a) {
    return a ? createOrFold<mlir::arith::XOrIOp>(a, constant(getBoolAttr(true)))
             : constant(getBoolAttr(false));
  }

  Value select(Value condition, Value a, Value b) {
    if (isAlways(condition) || (constantOf(a) && constantOf(a) == constantOf(b)))
      return a;
    return createOrFold<mlir::arith::SelectOp>(condition, a, b);
  }

  Value resize(Value value, mlir::Type type, bool isSigned = true) {
    if (value.getType() == type)
      return value;
    if (value.getType().getIntOrFloatBitWidth() > type.getIntOrFloatBitWidth())
      return createOrFold<mlir::arith::TruncIOp>(type, value);
    return isSigned ? createOrFold<mlir::arith::ExtSIOp>(type, value)
                    : createOrFold<mlir::arith::ExtUIOp>(type, value);
  }
  Value toI64(Value value, bool isSigned = true) {
    return value.getType().isIndex() ? createOrFold<mlir::arith::IndexCastOp>(getI64Type(), value)
                                     : resize(value, getI64Type(), isSigned);
  }
  Value toIndex(Value value) {
    return createOrFold<mlir::arith::IndexCastOp>(getIndexType(), value);
  }

  Value toPointer(Value address) {
    return mlir::LLVM::IntToPtrOp::create(*this, getType<mlir::LLVM::LLVMPointerType>(), address);
  }
  Value toAddress(Value pointer) {
    return mlir::LLVM::PtrToIntOp::create(*this, getI64Type(), pointer);
  }
  Value advance(Value pointer, Value bytes) {
    if (isConstant(bytes, 0))
      return pointer;
    return mlir::LLVM::GEPOp::create(*this, pointer.getType(), getI8Type(), pointer, bytes);
  }

  // Runs `body` to fill a branch that is taken when the condition holds.
  void when(Value condition, llvm::function_ref<void()> body) {
    if (isNever(condition))
      return;
    if (isAlways(condition))
      return body();
    InsertionGuard restore(*this);
    auto branch = mlir::scf::IfOp::create(*this, condition, /*withElseRegion=*/false);
    setInsertionPoint(branch.thenYield());
    body();
  }

  // The value that `body` computes if the condition holds, and `otherwise` if not.
  Value when(Value condition, Value otherwise, llvm::function_ref<Value()> body) {
    if (isAlways(condition))
      return body();
    InsertionGuard restore(*this);
    auto branch = mlir::scf::IfOp::create(*this, otherwise.getType(), condition, true);
    setInsertionPointToStart(branch.thenBlock());
    mlir::scf::YieldOp::create(*this, body());
    setInsertionPointToStart(branch.elseBlock());
    mlir::scf::YieldOp::create(*this, otherwise);
    return branch.getResult(0);
  }

  // A copy of an elementwise operation, on scalars.
  mlir::Operation *cloneOnScalars(mlir::Operation *op, mlir::ValueRange operands) {
    mlir::Operation *copy = clone(*op);
    copy->setOperands(operands);
    for (Value result : copy->getResults())
      result.setType(mlir::getElementTypeOrSelf(result));
    return copy;
  }

private:
  template <typename Op>
  Value commute(Value a, Value b) {
    return constantOf(a) ? createOrFold<Op>(b, a) : createOrFold<Op>(a, b);
  }
};

} // namespace tilewire

#endif // TILEWIRE_COMPILER_SUPPORT_SCALARBUILDER_H
