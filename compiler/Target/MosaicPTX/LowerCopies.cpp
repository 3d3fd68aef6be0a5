// Copies by the copy engine (TMA). One thread issues them, by a tensor map that is a parameter.

#include "compiler/Target/MosaicPTX/Lowering.h"

using namespace mlir;

namespace tilewire::mosaic::ptx {
namespace {

struct Box {
  // Such as ".2d".
  std::string rank;
  // The tensor map and the coordinates as an instruction's operand, which has the first places.
  std::string source;
  Values operands;
  Value address;
};

Values coordinatesOf(Emitter &emit, const Slice &slice, const CopyPlan &plan, ValueRange indices) {
  Values coordinates;
  for (const auto [terms, size] : llvm::zip(plan.coordinates, plan.map.sizes)) {
    Value sum = emit.i32(0);
    Value isInside;
    for (const CopyPlan::Term &term : terms) {
      const Value index = indices[term.axis];
      sum = emit.add(sum, emit.times(index, term.factor));
      if (term.divisor != 1)
        sum = llvm::isPowerOf2_64(term.divisor)
                  ? emit.make<LLVM::AShrOp>(sum, emit.i32(llvm::Log2_64(term.divisor)))
                  : emit.make<LLVM::SDivOp>(sum, emit.i32(term.divisor));
      // Axes that share a dimension do not have their bounds checked by the engine.
      if (terms.size() > 1)
        isInside =
            emit.both(emit.make<LLVM::ICmpOp>(LLVM::ICmpPredicate::ult, index,
                                              emit.i32(slice.global.axes.digits[term.axis].size)),
                      isInside);
    }
    coordinates.push_back(isInside ? emit.make<LLVM::SelectOp>(isInside, sum, emit.i32(size))
                                   : sum);
  }
  return coordinates;
}

// `member` numbers this block among those of a multicast. `issue` runs in the leader alone.
LogicalResult forEachBox(Lowering &lowering, Operation *op, const Reference &shared, CopyType type,
                         Value predicate, Value member, function_ref<void(Box &)> issue) {
  Emitter &emit = lowering.emit;
  const Slice slice = Slice::of(op, lowering.kernel);
  if (llvm::any_of(slice.indices.getTypes(), llvm::IsaPred<VectorType>))
    return lowering.architecture.capability < 100 ? op->emitOpError()
                                                        << "gathers or scatters, which "
                                                        << lowering.architecture.name << " cannot"
                                                  : notLowered(op, "that gathers or scatters");
  llvm::Expected<CopyPlan> plan = planCopy(slice, shared.view);
  if (!plan)
    return op->emitOpError() << "is not a copy that TMA can make: "
                             << llvm::toString(plan.takeError());
  plan->map.type = type;
  const Value map = lowering.tensorMap(plan->map);

  Values indices;
  for (const Value index : slice.indices)
    indices.push_back(lowering.scalar(index));
  Value address = emit.addressOf(linearPointer(emit, shared));
  Value issues = emit.both(lowering.leader(op), lowering.scalar(predicate));
  if (const CopyPlan::Run &share = plan->share; share.count != 1) {
    indices[share.axis] = emit.add(indices[share.axis], emit.times(member, share.step));
    address = emit.add(address, emit.times(member, share.bytes));
  } else if (slice.blocks != 1) {
    issues = emit.both(issues, emit.equals(member, 0));
  }
  int64_t boxes = 1;
  for (const CopyPlan::Run &run : plan->repeats)
    boxes *= run.count;
  const size_t rank = plan->coordinates.size();
  emit.when(issues, [&] {
    for (int64_t number = 0; number < boxes; ++number) {
      Box box{
          "." + std::to_string(rank) + "d", "[$0, " + operandList(1, rank) + "]", {map}, address};
      Values moved = indices;
      int64_t rest = number;
      for (const CopyPlan::Run &run : plan->repeats) {
        moved[run.axis] = emit.add(moved[run.axis], rest % run.count * run.step);
        box.address = emit.add(box.address, rest % run.count * run.bytes);
        rest /= run.count;
      }
      box.operands.append(coordinatesOf(emit, slice, *plan, moved));
      issue(box);
    }
  });
  return success();
}

std::string addOperand(Box &box, Value value) {
  box.operands.push_back(value);
  return "$" + std::to_string(box.operands.size() - 1);
}

CopyType plainType(const View &view) {
  using enum CopyType;
  return view.elementBytes == 1   ? U8
         : view.elementBytes == 2 ? U16
         : view.elementBytes == 4 ? U32
                                  : U64;
}

LogicalResult lowerAsyncLoad(Lowering &lowering, AsyncLoadOp op) {
  Emitter &emit = lowering.emit;
  if (op.getGmemPeerId() || op.getLeaderTracked())
    return notLowered(op, "with `gmem_peer_id` or `leader_tracked`");
  if (!op.getBarrier())
    return lowerLoadByThreads(lowering, op);
  if (spaceOf(op.getBarrier().getType()) != Space::Shared)
    return notLowered(op, "on a barrier outside the block's own SMEM");

  // A mask has a bit for each block of the cluster that receives.
  int64_t pattern = 1;
  Value member = emit.i32(0);
  std::array<Value, 3> firstMember;
  for (int64_t axis = 0, stride = 1; axis < 3; stride *= lowering.kernel.cluster[axis++]) {
    const int64_t size = lowering.kernel.cluster[axis];
    const int64_t times = llvm::count(op.getCollective(), emit.getI32IntegerAttr(axis));
    if (times > 1)
      return op.emitOpError("names a `collective` dimension twice");
    if (size == 1 || times == 0)
      continue;
    for (int64_t index = 1; index < size; ++index)
      pattern |= pattern << stride;
    member =
        emit.add(emit.times(member, size), emit.special("cluster.ctaid." + Twine("xyz"[axis])));
    firstMember[axis] = emit.i32(0);
  }
  const Value mask = pattern == 1
                         ? Value()
                         : emit.resize(emit.make<LLVM::ShlOp>(emit.i32(pattern),
                                                              rankInCluster(lowering, firstMember)),
                                       emit.getI16Type());

  // The other warps may still be reading what this overwrites.
  if (!op->getParentOfType<WarpMapOp>())
    lowering.syncWarpgroup();
  const Reference shared = lowering.reference(op.getDestination());
  const Value barrier = emit.addressOf(linearPointer(emit, lowering.reference(op.getBarrier())));
  return forEachBox(
      lowering, op, shared, plainType(shared.view), op.getPredicate(), member, [&](Box &box) {
        std::string text = "cp.async.bulk.tensor" + box.rank +
                           ".shared::cluster.global.tile.mbarrier::complete_tx::bytes";
        text += (mask ? ".multicast::cluster [" : " [") + addOperand(box, box.address);
        text += "], " + box.source + ", [" + addOperand(box, barrier) + "]";
        text += mask ? ", " + addOperand(box, mask) + ";" : ";";
        emit.assemble(text, box.operands);
      });
}

LogicalResult lowerWindowLoad(Lowering &lowering, AsyncLoadIm2colOp op) {
  Emitter &emit = lowering.emit;
  if (spaceOf(op.getBarrier().getType()) != Space::Shared)
    return notLowered(op, "on a barrier outside the block's own SMEM");
  const Reference shared = lowering.reference(op.getDestination());
  llvm::Expected<TensorMap> map =
      planWindows(View::of(op.getSource(), lowering.kernel), shared.view);
  if (!map)
    return op.emitOpError() << "is not a copy that TMA can make: "
                            << llvm::toString(map.takeError());
  map->type = plainType(shared.view);
  llvm::append_range(map->lowerBounds, llvm::reverse(op.getWindowLowerBounds()));
  llvm::append_range(map->upperBounds, llvm::reverse(op.getWindowUpperBounds()));
  llvm::append_range(map->steps, llvm::reverse(op.getWindowStrides()));
  Values operands{emit.addressOf(linearPointer(emit, shared)),
                  emit.addressOf(linearPointer(emit, lowering.reference(op.getBarrier()))),
                  lowering.tensorMap(*map)};
  for (const Value index : llvm::reverse(op.getIndices()))
    operands.push_back(lowering.scalar(index));
  for (const Value offset : llvm::reverse(op.getFilterOffsets()))
    operands.push_back(emit.resize(lowering.scalar(offset), emit.getI16Type()));
  if (!op->getParentOfType<WarpMapOp>())
    lowering.syncWarpgroup();
  const size_t rank = map->sizes.size();
  emit.when(emit.both(lowering.leader(op), lowering.scalar(op.getPredicate())), [&] {
    emit.assemble("cp.async.bulk.tensor." + Twine(rank) +
                      "d.shared::cluster.global.im2col.mbarrier::complete_tx::bytes [$0], [$2, " +
                      operandList(3, rank) + "], [$1], " + operandList(3 + rank, rank - 2) + ";",
                  operands);
  });
  return success();
}

// The engine takes the sign and the kind of the numbers from the tensor map.
std::optional<CopyType> typeForReduction(CopyReduction kind, Type element) {
  using enum CopyReduction;
  using enum CopyType;
  const bool isOrder = kind == Min || kind == Max;
  if (element.isF16() || element.isBF16())
    return kind == Add || isOrder ? std::optional(element.isF16() ? F16 : BF16) : std::nullopt;
  if (element.isF32() && kind == Add)
    return F32;
  const bool isSigned = isOrder || kind == Smin || kind == Smax;
  if (element.isInteger(32))
    return isSigned ? S32 : U32;
  if (element.isInteger(64) && kind != Inc && kind != Dec)
    return isSigned ? S64 : U64;
  return std::nullopt;
}

LogicalResult lowerAsyncStore(Lowering &lowering, AsyncStoreOp op) {
  if (op.getGmemPeerId() || op.getIsGlobalBroadcast())
    return notLowered(op, "with `gmem_peer_id` or `is_global_broadcast`");
  const Reference shared = lowering.reference(op.getSource());
  std::optional<CopyType> type = plainType(shared.view);
  std::string reduction;
  if (const std::optional<CopyReduction> kind = op.getReductionOp()) {
    type = typeForReduction(*kind, getElementTypeOrSelf(op.getSource()));
    reduction = "." + stringifyCopyReduction(*kind).take_back(3).str();
    if (!type)
      return op.emitOpError() << "asks for the reduction `" << stringifyCopyReduction(*kind)
                              << "`, which TMA lacks for " << getElementTypeOrSelf(op.getSource());
  }
  for (const Value index : op.getIndices())
    if (getConstantIntValue(index).value_or(0) < 0)
      return op.emitOpError("is not a copy that TMA can make: it starts at a negative index");
  if (failed(forEachBox(lowering, op, shared, *type, op.getPredicate(), {}, [&](Box &box) {
        const std::string address = addOperand(box, box.address);
        lowering.emit.assemble(Twine(reduction.empty() ? "cp" : "cp.reduce") +
                                   ".async.bulk.tensor" + box.rank + ".global.shared::cta" +
                                   reduction + ".tile.bulk_group " + box.source + ", [" + address +
                                   "];",
                               box.operands);
      })))
    return failure();
  if (op.getCommitGroup())
    lowering.emit.assemble("cp.async.bulk.commit_group;", {});
  return success();
}

// Its boxes are those of a load into row-major memory. Each block of a collective fetches it all.
LogicalResult lowerPrefetch(Lowering &lowering, AsyncPrefetchOp op) {
  SmallVector<int64_t> shape(op.getSliceLengths());
  llvm::erase(shape, -1);
  Reference nowhere{{}, lowering.sharedMemory, lowering.emit.i32(0)};
  nowhere.view.bufferAlignment = nowhere.view.asyncAlignment();
  nowhere.view.elementBytes = storageBits(getElementTypeOrSelf(op.getSource())) / 8;
  nowhere.view.axes = IndexMap::rowMajor(shape);
  if (nowhere.view.axes.size() > kMaxSharedBytes)
    return op.emitOpError("is not a copy that TMA can make: it is larger than shared memory");
  return forEachBox(lowering, op, nowhere, plainType(nowhere.view), op.getPredicate(), {},
                    [&](Box &box) {
                      lowering.emit.assemble("cp.async.bulk.prefetch.tensor" + box.rank +
                                                 ".L2.global.tile " + box.source + ";",
                                             box.operands);
                    });
}

} // namespace

ArrayRef<Rule> copyRules() {
  static constexpr std::array kRules{
      ruleFor<AsyncLoadOp, lowerAsyncLoad>(),
      ruleFor<AsyncLoadIm2colOp, lowerWindowLoad>(),
      ruleFor<AsyncStoreOp, lowerAsyncStore>(),
      ruleFor<AsyncPrefetchOp, lowerPrefetch>(),
  };
  return kRules;
}

} // namespace tilewire::mosaic::ptx
