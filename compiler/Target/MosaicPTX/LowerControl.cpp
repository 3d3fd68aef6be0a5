// Loops, branches and scopes, and a thread's place in the grid.

#include "compiler/Target/MosaicPTX/Lowering.h"
#include "compiler/Target/MosaicPTX/Traps.h"

using namespace mlir;

namespace tilewire::mosaic::ptx {
namespace {

SmallVector<Type> partTypes(const Lowering &lowering, Value value) {
  if (isInTensorMemory(value))
    return {IntegerType::get(value.getContext(), 32)};
  if (isa<MemRefType>(value.getType()))
    return partTypesOfReference(value);
  if (!isTile(value))
    return {Lowering::carrier(value.getType())};
  return SmallVector<Type>(lowering.layoutOf(value).held(elementsOf(value)).size(),
                           Lowering::carrier(getElementTypeOrSelf(value)));
}

void defineInTurn(Lowering &lowering, ValueRange values, ValueRange parts) {
  for (const Value value : values) {
    const size_t count = partTypes(lowering, value).size();
    lowering.define(value, parts.take_front(count));
    parts = parts.drop_front(count);
  }
}

// Whoever takes such a reference does not know its buffer, and so reads it as plain bytes.
LogicalResult verifyHandedOn(const Lowering &lowering, Operation *op) {
  for (const Value ref : op->getOperands()) {
    if (!isa<MemRefType>(ref.getType()) || isInTensorMemory(ref))
      continue;
    if (const View view = lowering.reference(ref).view; view.isTransformed() || view.packing != 1)
      return notLowered(op, "that hands on a reference with transforms, or to elements under 8 "
                            "bits,");
  }
  return success();
}

// The same operation of `scf`, with a tile's scalars in its place.
LogicalResult lowerStructured(Lowering &lowering, Operation *op) {
  Emitter &emit = lowering.emit;
  if (failed(verifyHandedOn(lowering, op)))
    return failure();
  OperationState state(op->getLoc(), op->getName());
  state.addAttributes(op->getAttrDictionary().getValue());
  for (OpOperand &operand : op->getOpOperands())
    state.addOperands(lowering.handOn(operand.get(), destinationOf(operand)));
  for (const Value result : op->getResults())
    state.addTypes(partTypes(lowering, result));
  for (unsigned index = 0; index < op->getNumRegions(); ++index)
    state.addRegion();
  Operation *fresh = emit.OpBuilder::create(state);
  defineInTurn(lowering, op->getResults(), fresh->getResults());

  const OpBuilder::InsertionGuard guard(emit);
  for (auto [from, to] : llvm::zip(op->getRegions(), fresh->getRegions())) {
    if (from.empty())
      continue;
    Block *block = emit.createBlock(&to);
    for (const Value argument : from.getArguments())
      for (const Type type : partTypes(lowering, argument))
        block->addArgument(type, argument.getLoc());
    defineInTurn(lowering, from.getArguments(), block->getArguments());
    if (failed(lowering.lowerBlock(from.front())))
      return failure();
  }
  return success();
}

LogicalResult lowerInPlace(Lowering &lowering, Operation *op) {
  Block &body = op->getRegion(0).front();
  for (OpOperand &operand : op->getOpOperands())
    lowering.define(destinationOf(operand), lowering.handOn(operand.get(), destinationOf(operand)));
  if (isa<RunScopedOp>(op))
    for (const Value buffer : body.getArguments())
      lowering.define(buffer, {lowering.emit.advance(
                                   lowering.sharedMemory,
                                   lowering.emit.i32(lowering.kernel.placements[buffer].address)),
                               lowering.emit.i32(0)});
  if (isa<WarpMapOp>(op))
    lowering.syncWarpgroup();
  if (failed(lowering.lowerBlock(body)))
    return failure();
  if (isa<WarpMapOp>(op))
    lowering.syncWarpgroup();
  for (const Value result : op->getResults()) {
    const Value returned = body.back().getOperand(cast<OpResult>(result).getResultNumber());
    lowering.define(result, lowering.handOn(returned, result));
  }
  return success();
}

LogicalResult lowerOptimizationBarrier(Lowering &lowering, OptimizationBarrierOp op) {
  for (const auto [input, result] : llvm::zip(op.getInputs(), op.getResults())) {
    const Values parts = lowering.handOn(input, result);
    lowering.define(result, isa<MemRefType>(input.getType()) ? parts : lowering.emit.pin(parts));
  }
  return verifyHandedOn(lowering, op);
}

LogicalResult lowerSelect(Lowering &lowering, Operation *op) {
  if (!isa<MemRefType>(op->getResult(0).getType()))
    return lowerElementwise(lowering, op);
  Values parts;
  for (const auto [first, second] :
       llvm::zip(lowering.partsOf(op->getOperand(1)), lowering.partsOf(op->getOperand(2))))
    parts.push_back(
        lowering.emit.make<LLVM::SelectOp>(lowering.scalar(op->getOperand(0)), first, second));
  lowering.define(op->getResult(0), parts);
  return verifyHandedOn(lowering, op);
}

LogicalResult lowerAssumption(Lowering &lowering, AssumeMultipleOp op) {
  lowering.define(op, lowering.partsOf(op.getValue()));
  return success();
}

LogicalResult lowerAssertion(Lowering &lowering, Operation *op) {
  Emitter &emit = lowering.emit;
  trapIf(lowering, op, emit.equals(lowering.scalar(op->getOperand(0)), 0), emit.i32(0),
         "has failed: " + op->getAttrOfType<StringAttr>("msg").str());
  return success();
}

LogicalResult lowerQuery(Lowering &lowering, Operation *op) {
  Emitter &emit = lowering.emit;
  const Kernel &kernel = lowering.kernel;
  const StringRef name = op->getName().stripDialect();
  std::string dimension;
  if (const Attribute attribute = op->getAttr("dimension"))
    llvm::raw_string_ostream(dimension) << attribute;
  const int axis = dimension.empty() ? 0 : StringRef(dimension).rtrim('>').back() - 'x';
  const auto read = [&](StringRef special, int64_t size) {
    return size == 1 ? emit.i32(0) : emit.special(special + "." + Twine("xyz"[axis]));
  };
  Value answer;
  if (name == "lane_id")
    answer = emit.masked(lowering.thread, kLanes - 1);
  else if (name == "thread_id")
    answer = read("tid", kernel.block[axis]);
  else if (name == "block_id")
    answer = read("ctaid", kernel.grid[axis]);
  else if (name == "cluster_block_id")
    answer = read("cluster.ctaid", kernel.cluster[axis]);
  else if (name == "cluster_id")
    answer = emit.make<LLVM::UDivOp>(read("ctaid", 0), emit.i32(kernel.cluster[axis]));
  else
    answer = emit.i32(name == "block_dim"     ? kernel.block[axis]
                      : name == "grid_dim"    ? kernel.grid[axis]
                      : name == "cluster_dim" ? kernel.grid[axis] / kernel.cluster[axis]
                                              : kernel.cluster[axis]);
  lowering.define(op->getResult(0), {emit.resize(answer, emit.getIndexType())});
  return success();
}

} // namespace

ArrayRef<Rule> controlRules() {
  static constexpr auto kRules = std::to_array<Rule>({
      {"scf.for scf.if scf.while scf.index_switch scf.yield scf.condition", lowerStructured},
      {"mosaic_gpu.alloca_scope mosaic_gpu.run_scoped mosaic_gpu.custom_primitive "
       "mosaic_gpu.warp_map",
       lowerInPlace},
      {"gpu.thread_id gpu.block_dim gpu.block_id gpu.grid_dim gpu.cluster_block_id gpu.cluster_id "
       "gpu.cluster_dim gpu.cluster_dim_blocks gpu.lane_id",
       lowerQuery},
      {"arith.select", lowerSelect},
      {"cf.assert", lowerAssertion},
      ruleFor<OptimizationBarrierOp, lowerOptimizationBarrier>(),
      ruleFor<AssumeMultipleOp, lowerAssumption>(),
  });
  return kRules;
}

} // namespace tilewire::mosaic::ptx
