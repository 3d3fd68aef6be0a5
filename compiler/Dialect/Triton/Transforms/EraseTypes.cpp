// Leaves only types that every target has in its vector registers. Pointers become addresses, so
// that one analysis of integers also finds the strides of memory accesses. Narrow floats, whose
// arithmetic is already in f32, become the integers that hold their bits.

#include "compiler/Dialect/Triton/Transforms/Passes.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"

using namespace mlir;

namespace tilewire::tt {

static Type erased(Type type) {
  Type element = getElementTypeOrSelf(type);
  if (isa<PointerType>(element))
    return withElement(type, IntegerType::get(type.getContext(), 64));
  if (isa<FloatType>(element) && element.getIntOrFloatBitWidth() < 32)
    return withElement(type, IntegerType::get(type.getContext(), element.getIntOrFloatBitWidth()));
  return type;
}

static bool accessesMemory(Operation *op) {
  return isa<LoadOp, StoreOp, AtomicRMWOp, AtomicCASOp, AtomicLoadOp, AtomicStoreOp, AtomicPollOp>(
      op);
}

// Whether the operation reads its floats as numbers, rather than moving their bits.
static bool computes(Operation *op) {
  if (auto atomic = dyn_cast<AtomicRMWOp>(op))
    return atomic.getKind() == "fadd";
  return llvm::is_contained({"arith", "math"}, op->getName().getDialectNamespace()) &&
         !isa<arith::ConstantOp, arith::SelectOp, arith::BitcastOp>(op);
}

static TypedAttr erased(TypedAttr value) {
  Type type = erased(value.getType());
  if (auto number = dyn_cast<FloatAttr>(value))
    return IntegerAttr::get(type, number.getValue().bitcastToAPInt());
  return cast<DenseElementsAttr>(value).bitcast(getElementTypeOrSelf(type));
}

static Value advance(OpBuilder &builder, AddPtrOp op, Type pointers) {
  Location loc = op.getLoc();
  Type addresses = erased(pointers);
  unsigned bits = getElementTypeOrSelf(erased(pointeesOf(pointers))).getIntOrFloatBitWidth();
  Value offset = op->getOperand(1);
  if (offset.getType() != addresses)
    offset = arith::ExtSIOp::create(builder, loc, addresses, offset);
  if (bits > 8)
    offset = arith::MulIOp::create(builder, loc, offset,
                                   createSplatConstant(builder, loc, addresses, bits / 8));
  return arith::AddIOp::create(builder, loc, op->getOperand(0), offset);
}

// The operands of `op` have their new types already; `before` has their old ones.
static void eraseTypes(Operation *op, ArrayRef<Type> before) {
  OpBuilder builder(op);
  Location loc = op->getLoc();
  if (isa<AddPtrOp, IntToPtrOp, PtrToIntOp, BitcastOp, arith::BitcastOp>(op)) {
    Value value = op->getOperand(0);
    Type type = erased(op->getResultTypes()[0]);
    if (auto add = dyn_cast<AddPtrOp>(op))
      value = advance(builder, add, before[0]);
    else if (value.getType() != type)
      value = arith::BitcastOp::create(builder, loc, type, value);
    return IRRewriter(op).replaceOp(op, value);
  }
  if (auto constant = dyn_cast<arith::ConstantOp>(op))
    if (erased(constant.getType()) != constant.getType())
      constant.setValueAttr(erased(constant.getValue()));

  bool keepsFloats = computes(op);
  for (auto [operand, type] : llvm::zip(op->getOpOperands(), before)) {
    if (accessesMemory(op) && operand.getOperandNumber() == 0) {
      Type pointee =
          getElementTypeOrSelf(keepsFloats ? pointeesOf(type) : erased(pointeesOf(type)));
      Type pointers = withElement(type, PointerType::get(op->getContext(), pointee));
      operand.set(IntToPtrOp::create(builder, loc, pointers, operand.get()));
    } else if (keepsFloats && operand.get().getType() != type) {
      operand.set(arith::BitcastOp::create(builder, loc, type, operand.get()));
    }
  }
  builder.setInsertionPointAfter(op);
  for (Value result : op->getResults()) {
    Type type = erased(result.getType());
    if (keepsFloats && type != result.getType()) {
      auto bits = arith::BitcastOp::create(builder, loc, type, result);
      result.replaceAllUsesExcept(bits, bits);
    } else {
      result.setType(type);
    }
  }
}

static void eraseTypes(FuncOp kernel) {
  SmallVector<std::pair<Operation *, SmallVector<Type>>> operations;
  kernel.getBody().walk<WalkOrder::PreOrder>([&](Operation *op) {
    operations.emplace_back(op, SmallVector<Type>(op->getOperandTypes()));
  });

  Block &entry = kernel.getBody().front();
  auto builder = OpBuilder::atBlockBegin(&entry);
  for (BlockArgument argument : entry.getArguments()) {
    if (!isa<PointerType>(argument.getType()))
      continue;
    argument.setType(builder.getType<LLVM::LLVMPointerType>());
    auto address =
        LLVM::PtrToIntOp::create(builder, argument.getLoc(), builder.getI64Type(), argument);
    argument.replaceAllUsesExcept(address, address);
  }
  kernel.walk([](Block *block) {
    for (BlockArgument argument : block->getArguments())
      argument.setType(erased(argument.getType()));
  });
  kernel.setType(builder.getFunctionType(entry.getArgumentTypes(), {}));

  for (auto &[op, before] : operations)
    eraseTypes(op, before);
}

#define GEN_PASS_DEF_ERASETYPES
#include "compiler/Dialect/Triton/Transforms/Passes.h.inc"

struct EraseTypes : impl::EraseTypesBase<EraseTypes> {
  void runOnOperation() override {
    for (FuncOp kernel : getOperation().getOps<FuncOp>())
      eraseTypes(kernel);
  }
};

} // namespace tilewire::tt
