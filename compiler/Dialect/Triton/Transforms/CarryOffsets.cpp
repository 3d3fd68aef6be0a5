// A tensor of pointers that a loop advances would have to be stored, and would hide its strides.
// Integer addition wraps, and so reassociates exactly: the loop can carry the sum of the scalar
// steps, and the tensor is its first value plus that sum.

#include "compiler/Dialect/Triton/Transforms/Passes.h"
#include "compiler/Support/ScalarBuilder.h"

#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace tilewire::tt {

static constexpr unsigned kMaxUniformDepth = 8;

static bool isUniform(Value value, unsigned depth = 0) {
  SplatElementsAttr splat;
  Operation *op = value.getDefiningOp();
  if (!isa<TensorType>(value.getType()) || matchPattern(value, m_Constant(&splat)) ||
      isa_and_present<SplatOp>(op))
    return true;
  return op && depth < kMaxUniformDepth && op->getNumResults() == 1 && op->getNumOperands() != 0 &&
         isa<arith::ArithDialect>(op->getDialect()) &&
         llvm::all_of(op->getOperands(), [&](Value v) { return isUniform(v, depth + 1); });
}

static Value scalarOf(ScalarBuilder &builder, Value uniform) {
  SplatElementsAttr splat;
  if (!isa<TensorType>(uniform.getType()))
    return uniform;
  if (matchPattern(uniform, m_Constant(&splat)))
    return arith::ConstantOp::create(builder, uniform.getLoc(), splat.getSplatValue<TypedAttr>());
  Operation *op = uniform.getDefiningOp();
  if (isa<SplatOp>(op))
    return op->getOperand(0);
  auto operands =
      llvm::map_to_vector(op->getOperands(), [&](Value v) { return scalarOf(builder, v); });
  return builder.cloneOnScalars(op, operands)->getResult(0);
}

namespace {

// A tensor as `base` plus or minus uniform tensors.
struct Stepped {
  explicit Stepped(Value value) : base(value) {
    while (Operation *op = base.getDefiningOp()) {
      bool adds = isa<arith::AddIOp>(op);
      if ((!adds && !isa<arith::SubIOp>(op)) ||
          !(isUniform(op->getOperand(1)) || (adds && isUniform(op->getOperand(0)))))
        break;
      unsigned step = isUniform(op->getOperand(1)) ? 1 : 0;
      steps.emplace_back(op->getOperand(step), adds);
      base = op->getOperand(1 - step);
    }
  }

  // `start` plus the steps; a null `start` is zero.
  [[nodiscard]] Value sum(ScalarBuilder &builder, Value start = {}) const {
    Location loc = base.getLoc();
    if (!start)
      start = createSplatConstant(builder, loc, getElementTypeOrSelf(base), 0);
    for (auto [step, adds] : steps)
      start =
          adds
              ? builder.OpBuilder::createOrFold<arith::AddIOp>(loc, scalarOf(builder, step), start)
              : builder.OpBuilder::createOrFold<arith::SubIOp>(loc, start, scalarOf(builder, step));
    return start;
  }

  Value base;
  SmallVector<std::pair<Value, bool>> steps;
};

} // namespace

static bool isIntegerTensor(Value value) {
  return isa<TensorType>(value.getType()) && isa<IntegerType>(getElementTypeOrSelf(value));
}

// Makes `value` a scalar offset, and gives its users `base` plus that offset.
static void becomeOffset(Value value, Value base) {
  OpBuilder builder(value.getContext());
  builder.setInsertionPointAfterValue(value);
  value.setType(getElementTypeOrSelf(base));
  auto splat = SplatOp::create(builder, value.getLoc(), base.getType(), value);
  value.replaceAllUsesExcept(arith::AddIOp::create(builder, value.getLoc(), base, splat), splat);
}

static void carry(scf::ForOp loop) {
  for (BlockArgument argument : loop.getRegionIterArgs()) {
    OpOperand *yielded = loop.getTiedLoopYieldedValue(argument);
    Stepped next(yielded->get());
    if (!isIntegerTensor(argument) || next.base != argument)
      continue;
    OpOperand *init = loop.getTiedLoopInit(argument);
    Value first = init->get();
    becomeOffset(argument, first);
    becomeOffset(loop.getTiedLoopResult(argument), first);
    ScalarBuilder builder(loop);
    init->set(createSplatConstant(builder, loop.getLoc(), argument.getType(), 0));
    builder.setInsertionPoint(yielded->getOwner());
    yielded->set(next.sum(builder, argument));
  }
}

static void carry(scf::IfOp branch) {
  for (OpResult result : branch.getResults()) {
    OpOperand &yes = branch.thenYield()->getOpOperand(result.getResultNumber());
    OpOperand &no = branch.elseYield()->getOpOperand(result.getResultNumber());
    Value base = Stepped(yes.get()).base;
    if (!isIntegerTensor(result) || Stepped(no.get()).base != base)
      continue;
    for (OpOperand *yielded : {&yes, &no}) {
      ScalarBuilder builder(yielded->getOwner());
      yielded->set(Stepped(yielded->get()).sum(builder));
    }
    becomeOffset(result, base);
  }
}

static void carry(arith::SelectOp select) {
  if (!isIntegerTensor(select) || isa<TensorType>(select.getCondition().getType()))
    return;
  Stepped yes(select.getTrueValue());
  Stepped no(select.getFalseValue());
  if (yes.base != no.base)
    return;
  ScalarBuilder builder(select);
  select->setOperands({select.getCondition(), yes.sum(builder), no.sum(builder)});
  becomeOffset(select, yes.base);
}

#define GEN_PASS_DEF_CARRYOFFSETS
#include "compiler/Dialect/Triton/Transforms/Passes.h.inc"

struct CarryOffsets : impl::CarryOffsetsBase<CarryOffsets> {
  void runOnOperation() override {
    for (FuncOp kernel : getOperation().getOps<FuncOp>())
      kernel.walk([](Operation *op) {
        llvm::TypeSwitch<Operation *>(op).Case<scf::ForOp, scf::IfOp, arith::SelectOp>(
            [](auto known) { carry(known); });
      });
  }
};

} // namespace tilewire::tt
