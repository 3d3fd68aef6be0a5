// Copies by the copy engine (TMA). One thread issues them, by a tensor map that is a parameter.

#include "compiler/Target/MosaicPTX/Boxes.h"

using namespace mlir;

namespace tilewire::mosaic::ptx {
namespace {

SmallVector<Limit> limitsOf(AsyncLoadIm2colOp op, const View &shared) {
  SmallVector<Limit> limits{rowLimit(op.getIndices().back(), shared)};
  const auto addRange = [&](Value value, const Twine &what, int64_t least, int64_t most) {
    limits.push_back(
        {value, (what + " {}, which must be from " + Twine(least) + " to " + Twine(most)).str(),
         least, most});
  };
  for (const auto [axis, offset] : llvm::enumerate(op.getFilterOffsets())) {
    addRange(op.getIndices()[1 + axis], "has its first window at", op.getWindowLowerBounds()[axis],
             op.getSource().getType().getDimSize(1 + axis) + op.getWindowUpperBounds()[axis] - 1);
    addRange(offset, "has the filter offset", 0, (1 << 16 / op.getFilterOffsets().size()) - 1);
  }
  return limits;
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
  const bool isPartitioned = isa_and_present<CopyPartitionedAttr>(op.getLeaderTrackedAttr());
  const bool isPair = isPartitioned || (op.getLeaderTracked() && pattern != 1);
  if (isPair && pattern != 0b11)
    return op.emitOpError("has `leader_tracked`, which needs a pair of neighbours in the cluster "
                          "along its `collective` dimension");
  const Value mask = pattern == 1 || isPair
                         ? Value()
                         : emit.resize(emit.make<LLVM::ShlOp>(emit.i32(pattern),
                                                              rankInCluster(lowering, firstMember)),
                                       emit.getI16Type());

  // The other warps may still be reading what this overwrites.
  if (!op->getParentOfType<WarpMapOp>())
    lowering.syncWarpgroup();
  const Reference shared = lowering.reference(op.getDestination());
  const Value own = linearPointer(emit, lowering.reference(op.getBarrier()));
  const Value barrier = isPair ? addressInBlock(emit, own, rankInCluster(lowering, firstMember))
                               : emit.addressOf(own);
  return forEachBox(
      lowering, op, shared, plainType(shared.view), op.getPredicate(), member, [&](Box &box) {
        std::string text = "cp.async.bulk.tensor" + box.rank + ".shared::cluster.global.tile";
        text += box.hasFourRows ? "::gather4" : "";
        text +=
            isPair ? ".mbarrier::complete_tx::bytes.cta_group::2" : ".mbarrier::complete_tx::bytes";
        text += (mask ? ".multicast::cluster [" : " [") + box.add(box.address);
        text += "], " + box.source + ", [" + box.add(barrier) + "]";
        text += mask ? ", " + box.add(mask) + ";" : ";";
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
  const SmallVector<Limit> limits = limitsOf(op, shared.view);
  if (failed(verifyLimits(op, limits)))
    return failure();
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
    enforceLimits(lowering, op, limits);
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
  if (failed(forEachBox(lowering, op, shared, *type, op.getPredicate(), {}, [&](Box &box) {
        const std::string address = box.add(box.address);
        lowering.emit.assemble(Twine(reduction.empty() ? "cp" : "cp.reduce") +
                                   ".async.bulk.tensor" + box.rank + ".global.shared::cta" +
                                   reduction + (box.hasFourRows ? ".tile::scatter4" : ".tile") +
                                   ".bulk_group " + box.source + ", [" + address + "];",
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
  nowhere.view.setElement(getElementTypeOrSelf(op.getSource()));
  nowhere.view.axes = IndexMap::rowMajor(shape);
  if (nowhere.view.axes.size() > kMaxSharedBytes)
    return op.emitOpError("is not a copy that TMA can make: it is larger than shared memory");
  return forEachBox(lowering, op, nowhere, plainType(nowhere.view), op.getPredicate(), {},
                    [&](Box &box) {
                      lowering.emit.assemble(
                          "cp.async.bulk.prefetch.tensor" + box.rank +
                              (box.hasFourRows ? ".L2.global.tile::gather4 " : ".L2.global.tile ") +
                              box.source + ";",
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
