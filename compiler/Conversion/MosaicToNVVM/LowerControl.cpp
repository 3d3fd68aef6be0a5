// Loops, branches and scopes, and a thread's place in the grid.

#include "compiler/Conversion/MosaicToNVVM/Emitter.h"

#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;

namespace tilewire::mosaic {
namespace {

SmallVector<Type> partTypes(Value value) {
  if (isInTensorMemory(value))
    return {IntegerType::get(value.getContext(), 32)};
  if (isa<MemRefType>(value.getType()))
    return partTypesOfReference(value);
  if (!isTile(value))
    return {carrier(value.getType())};
  return SmallVector<Type>(layoutOf(value).held(elementsOf(value)).size(),
                           carrier(getElementTypeOrSelf(value)));
}

void defineInTurn(Emitter &emit, ValueRange values, ValueRange parts) {
  for (const Value value : values) {
    const size_t count = partTypes(value).size();
    emit.define(value, parts.take_front(count));
    parts = parts.drop_front(count);
  }
}

// Only a reference's buffer and its start are handed on at run time, and not its transforms.
LogicalResult verifyHandedOn(Operation *op) {
  for (const Value ref : valuesDefinedBy(op))
    if (isa<MemRefType>(ref.getType()) && !isInTensorMemory(ref) && View::of(ref).isMixed)
      return op->emitOpError("chooses between references whose buffers are tiled or swizzled in "
                             "different ways. Give them the same shape and transforms.");
  return success();
}

// Copies an operation of `scf`, with a thread's scalars in the place of each tile.
LogicalResult lowerStructured(Emitter &emit, Operation *op) {
  if (failed(verifyHandedOn(op)))
    return failure();
  OperationState state(op->getLoc(), op->getName());
  state.addAttributes(op->getAttrDictionary().getValue());
  state.attributes.erase(kLayoutsAttr);
  for (OpOperand &operand : op->getOpOperands())
    state.addOperands(emit.handOn(operand.get(), destinationOf(operand)));
  for (const Value result : op->getResults())
    state.addTypes(partTypes(result));
  for (unsigned index = 0; index < op->getNumRegions(); ++index)
    state.addRegion();
  Operation *fresh = emit.OpBuilder::create(state);
  defineInTurn(emit, op->getResults(), fresh->getResults());

  const OpBuilder::InsertionGuard guard(emit);
  for (auto [from, to] : llvm::zip(op->getRegions(), fresh->getRegions())) {
    if (from.empty())
      continue;
    Block *block = emit.createBlock(&to);
    for (const Value argument : from.getArguments())
      for (const Type type : partTypes(argument))
        block->addArgument(type, argument.getLoc());
    defineInTurn(emit, from.getArguments(), block->getArguments());
    if (failed(emit.lowerBlock(from.front())))
      return failure();
  }
  return success();
}

LogicalResult lowerInPlace(Emitter &emit, Operation *op) {
  Block &body = op->getRegion(0).front();
  for (OpOperand &operand : op->getOpOperands())
    emit.define(destinationOf(operand), emit.handOn(operand.get(), destinationOf(operand)));
  if (isa<RunScopedOp>(op))
    for (const Value buffer : body.getArguments())
      emit.define(buffer, {emit.advance(emit.sharedMemory, emit.i32(Placement::of(buffer).address)),
                           emit.i32(0)});
  if (isa<WarpMapOp>(op))
    emit.syncWarpgroup();
  if (failed(emit.lowerBlock(body)))
    return failure();
  if (isa<WarpMapOp>(op))
    emit.syncWarpgroup();
  for (const OpResult result : op->getResults())
    emit.define(result, emit.handOn(body.back().getOperand(result.getResultNumber()), result));
  return success();
}

LogicalResult lowerOptimizationBarrier(Emitter &emit, OptimizationBarrierOp op) {
  for (const auto [input, result] : llvm::zip(op.getInputs(), op.getResults())) {
    const Values parts = emit.handOn(input, result);
    emit.define(result, isa<MemRefType>(input.getType()) ? parts : emit.pin(parts));
  }
  return success();
}

LogicalResult lowerSelect(Emitter &emit, arith::SelectOp op) {
  if (!isa<MemRefType>(op.getType()))
    return lowerElementwise(emit, op);
  Values parts;
  for (const auto [first, second] :
       llvm::zip(emit.partsOf(op.getTrueValue()), emit.partsOf(op.getFalseValue())))
    parts.push_back(emit.make<LLVM::SelectOp>(emit.scalar(op.getCondition()), first, second));
  emit.define(op, parts);
  return verifyHandedOn(op);
}

LogicalResult lowerAssertion(Emitter &emit, cf::AssertOp op) {
  trapIf(emit, op, emit.equals(emit.scalar(op.getArg()), 0), emit.i32(0),
         "has failed: " + op.getMsg().str());
  return success();
}

LogicalResult lowerQuery(Emitter &emit, Operation *op) {
  const auto dimension = op->getAttrOfType<gpu::DimensionAttr>("dimension");
  const int axis = dimension ? static_cast<int>(dimension.getValue()) : 0;
  const int64_t grid = emit.kernel.grid[axis], cluster = emit.kernel.cluster[axis],
                block = emit.kernel.block[axis];
  Value answer;
  if (isa<gpu::LaneIdOp>(op))
    answer = emit.masked(emit.thread, kLanes - 1);
  else if (isa<gpu::ThreadIdOp>(op))
    answer = block == 1 ? emit.i32(0) : emit.threadId(axis);
  else if (isa<gpu::BlockIdOp>(op))
    answer = grid == 1 ? emit.i32(0) : emit.blockId(axis);
  else if (isa<gpu::ClusterBlockIdOp>(op))
    answer = cluster == 1 ? emit.i32(0) : emit.blockInCluster(axis);
  else if (isa<gpu::ClusterIdOp>(op))
    answer = emit.make<LLVM::UDivOp>(emit.blockId(axis), emit.i32(cluster));
  else
    answer = emit.i32(isa<gpu::BlockDimOp>(op)     ? block
                      : isa<gpu::GridDimOp>(op)    ? grid
                      : isa<gpu::ClusterDimOp>(op) ? grid / cluster
                                                   : cluster);
  return emit.replace(op, {emit.resize(answer, emit.getIndexType())});
}

} // namespace

void addControlRules(Rules &rules) {
  rules.add(lowerOptimizationBarrier, lowerSelect, lowerAssertion);
  rules.addFor<scf::ForOp, scf::IfOp, scf::WhileOp, scf::IndexSwitchOp, scf::YieldOp,
               scf::ConditionOp>(lowerStructured);
  rules.addFor<AllocaScopeOp, RunScopedOp, CustomPrimitiveOp, WarpMapOp>(lowerInPlace);
  rules.addFor<gpu::ThreadIdOp, gpu::BlockDimOp, gpu::BlockIdOp, gpu::GridDimOp,
               gpu::ClusterBlockIdOp, gpu::ClusterIdOp, gpu::ClusterDimOp, gpu::ClusterDimBlocksOp,
               gpu::LaneIdOp>(lowerQuery);
}

} // namespace tilewire::mosaic
