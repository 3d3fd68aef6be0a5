#include "compiler/Dialect/MosaicGPU/Analysis/Relations.h"

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;

namespace tilewire::mosaic {
namespace {

// Axis `i` of the view runs along `axes[i]` of the base, or repeats if that is -1.
Relation along(Value view, Value base, ArrayRef<int64_t> axes, ArrayRef<int64_t> start = {}) {
  const std::vector<Digit> dimensions = IndexMap::rowMajor(shapeOf(base)).digits;
  Relation relation{view, base, {}};
  for (const auto [size, axis] : llvm::zip(shapeOf(view), axes))
    relation.selection.axes.digits.push_back(
        {size, axis < 0 || dimensions[axis].size == 1 ? 0 : dimensions[axis].stride});
  for (const auto [index, dimension] : llvm::zip(start, dimensions))
    relation.selection.offset += index * dimension.stride;
  return relation;
}

// The last axes of both run together.
Relation trailing(Value view, Value base, ArrayRef<int64_t> start = {}) {
  const int64_t rank = std::ssize(shapeOf(base));
  return along(view, base, llvm::to_vector(llvm::seq(rank - std::ssize(shapeOf(view)), rank)),
               start);
}

Relation reducing(Operation *op, ArrayRef<int64_t> reduced) {
  SmallVector<int64_t> axes;
  int64_t kept = 0;
  for (const int64_t axis : llvm::seq<int64_t>(std::ssize(shapeOf(op->getOperand(0)))))
    axes.push_back(llvm::is_contained(reduced, axis) ? -1 : kept++);
  return along(op->getOperand(0), op->getResult(0), axes);
}

} // namespace

bool isTile(Value value) {
  if (!isa<VectorType>(value.getType()))
    return false;
  if (!value.getParentRegion()->getParentOfType<CustomPrimitiveOp>())
    return true;
  if (auto cast = value.getDefiningOp<UnrealizedConversionCastOp>())
    return cast->hasAttr("layout") && llvm::none_of(cast.getInputs(), isTile);
  return isa<BlockArgument>(value) && isa<CustomPrimitiveOp>(ownerOf(value));
}

SmallVector<Relation, 1> relationsOf(Operation *op) {
  if (op->getNumResults() != 1 || op->getNumOperands() == 0 || !isTile(op->getOperand(0)))
    return {};
  const Value source = op->getOperand(0);
  const Value result = op->getResult(0);
  if (isa<LayoutCastOp, vector::ShapeCastOp>(op))
    return {{result, source, {0, {{{elementsOf(source), 1}}}}}};
  if (isa<vector::BroadcastOp>(op))
    return {trailing(result, source)};
  if (auto transpose = dyn_cast<vector::TransposeOp>(op))
    return {along(result, source, transpose.getPermutation())};
  if (auto extract = dyn_cast<vector::ExtractOp>(op);
      extract &&
      llvm::all_of(extract.getStaticPosition(), [](int64_t index) { return index >= 0; }))
    return {trailing(result, source, extract.getStaticPosition())};
  if (auto reduction = dyn_cast<vector::MultiDimReductionOp>(op))
    return {reducing(op, reduction.getReductionDims())};
  if (isa<vector::ReductionOp>(op))
    return {reducing(op, {0})};
  if (auto slice = dyn_cast<vector::ExtractStridedSliceOp>(op))
    return {trailing(result, source, extractFromIntegerArrayAttr<int64_t>(slice.getOffsets()))};
  if (auto slice = dyn_cast<vector::InsertStridedSliceOp>(op))
    return {trailing(slice.getDest(), result),
            trailing(source, result, extractFromIntegerArrayAttr<int64_t>(slice.getOffsets()))};
  if (isa<vector::InterleaveOp>(op))
    return {{source, result, {0, {{{elementsOf(source), 2}}}}},
            {op->getOperand(1), result, {1, {{{elementsOf(source), 2}}}}}};
  if (isa<vector::BitCastOp>(op)) {
    const auto [wide, narrow] = elementsOf(source) < elementsOf(result) ? std::pair(source, result)
                                                                        : std::pair(result, source);
    return {
        {narrow, wide, {0, {{{elementsOf(wide), 1}, {elementsOf(narrow) / elementsOf(wide), 0}}}}}};
  }
  if (auto broadcast = dyn_cast<BroadcastInDimOp>(op)) {
    SmallVector<int64_t> axes(shapeOf(result).size(), -1);
    for (const auto [from, to] : llvm::enumerate(broadcast.getBroadcastDimensions()))
      axes[to] = from;
    return {along(result, source, axes)};
  }
  SmallVector<Relation, 1> parts;
  if (auto concat = dyn_cast<VectorConcatOp>(op)) {
    SmallVector<int64_t> start(shapeOf(result).size());
    for (const Value part : concat.getParts()) {
      parts.push_back(trailing(part, result, start));
      start[concat.getDimension()] += shapeOf(part)[concat.getDimension()];
    }
  }
  return parts;
}

Value destinationOf(OpOperand &operand) {
  Operation *op = operand.getOwner();
  Operation *parent = op->getParentOp();
  const unsigned index = operand.getOperandNumber();
  if (auto loop = dyn_cast<scf::ForOp>(op))
    return index < loop.getNumControlOperands() ? Value() : loop.getTiedLoopRegionIterArg(&operand);
  if (isa<scf::WhileOp, CustomPrimitiveOp, WarpMapOp>(op))
    return op->getRegion(0).getArgument(index);
  if (isa<OptimizationBarrierOp>(op))
    return op->getResult(index);
  if (isa<scf::ConditionOp>(op))
    return index == 0 ? Value() : parent->getResult(index - 1);
  if (isa<scf::YieldOp>(op) && isa<scf::WhileOp>(parent))
    return parent->getRegion(0).getArgument(index);
  return isa<scf::YieldOp, ReturnOp, AllocaScopeReturnOp>(op) ? parent->getResult(index) : Value();
}

SmallVector<Value> sourcesOf(Value value) {
  Operation *owner = ownerOf(value);
  if (auto select = dyn_cast<arith::SelectOp>(owner))
    return {select.getTrueValue(), select.getFalseValue()};
  if (!isa<scf::SCFDialect>(owner->getDialect()) && !isa<OptimizationBarrierOp>(owner))
    return {};
  SmallVector<Value, 2> same{value};
  for (const auto [inside, after] : llvm::zip(argumentsTiedToResults(owner), owner->getResults()))
    if (inside == value || after == value)
      same = {inside, after};
  SmallVector<Operation *> givers{owner};
  for (Region &region : owner->getRegions())
    for (Block &block : region)
      givers.push_back(&block.back());
  SmallVector<Value> sources;
  for (Operation *giver : givers)
    for (OpOperand &operand : giver->getOpOperands())
      if (llvm::is_contained(same, destinationOf(operand)))
        sources.push_back(operand.get());
  return sources;
}

ValueRange argumentsTiedToResults(Operation *op) {
  if (auto loop = dyn_cast<scf::ForOp>(op))
    return loop.getRegionIterArgs();
  return isa<scf::WhileOp>(op) ? cast<scf::WhileOp>(op).getAfterArguments() : ValueRange();
}

} // namespace tilewire::mosaic
