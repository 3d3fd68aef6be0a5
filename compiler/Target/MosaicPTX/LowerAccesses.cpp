// The operations in which each thread loads or stores its own part of a tile.

#include "compiler/Target/MosaicPTX/Addresses.h"
#include "compiler/Target/MosaicPTX/Peers.h"

using namespace mlir;

namespace tilewire::mosaic::ptx {
namespace {

LogicalResult verifyAccess(Lowering &lowering, Operation *op, Value memref, Value tile,
                           std::optional<bool> optimized) {
  Value root = memref;
  while (root.getDefiningOp() != nullptr && root.getDefiningOp()->getNumOperands() != 0)
    root = root.getDefiningOp()->getOperand(0);
  if (!isTile(tile) || (root.getDefiningOp() != nullptr &&
                        root.getDefiningOp()->getName().getStringRef() == "memref.alloca"))
    return notLowered(op, "of a thread's own memory or registers");
  if (!getElementTypeOrSelf(tile).isIntOrFloat())
    return notLowered(op, "of this element type");
  Reference ref = lowering.reference(memref);
  ThreadLayout layout = lowering.layoutOf(tile);
  if (optimized.value_or(true) && ref.view.isTransformed() &&
      !(seeAsBytes(lowering.emit, ref, layout) && ref.view.isLinearIn(layout)))
    return op->emitOpError(
        "cannot be optimized, since the tiles of its reference and its layout do "
        "not line up. Use `assume_multiple`, or set `optimized` to false.");
  return success();
}

LogicalResult lowerLoad(Lowering &lowering, VectorLoadOp op) {
  if (failed(verifyAccess(lowering, op, op.getSource(), op, op.getOptimized())))
    return failure();
  lowering.define(op, loadTile(lowering, lowering.reference(op.getSource()), lowering.layoutOf(op),
                               Lowering::carrier(op.getType().getElementType())));
  return success();
}

LogicalResult storeAtomically(Lowering &lowering, VectorStoreOp op, const Reference &ref,
                              const Tile &tile) {
  using enum LLVM::AtomicBinOp;
  const Type element = getElementTypeOrSelf(op.getValueToStore());
  const bool isFloat = isa<FloatType>(element);
  // LLVM makes a loop of compare-and-swap for those that the GPU lacks.
  constexpr std::array kKinds{add, min, max, _and, _or, _xor};
  constexpr std::array kFloatKinds{fadd, fmin, fmax};
  const auto number = static_cast<size_t>(*op.getAtomicType());
  if (element.getIntOrFloatBitWidth() < (isFloat ? 16 : 8) ||
      (isFloat && number >= kFloatKinds.size()))
    return op.emitOpError() << "has no atomic `" << stringifyAtomicKind(*op.getAtomicType())
                            << "` for " << element;
  const auto kind = isFloat ? kFloatKinds[number] : kKinds[number];
  lowering.emit.when(isOriginal(lowering, tile.layout), [&] {
    Addresses addresses(lowering, ref, tile.layout);
    for (const auto [index, value] : llvm::enumerate(tile.values))
      LLVM::AtomicRMWOp::create(lowering.emit, kind, addresses.pointerTo(index), value,
                                LLVM::AtomicOrdering::monotonic);
  });
  return success();
}

void fenceForAsyncReaders(Lowering &lowering) {
  if (lowering.architecture.capability >= 90)
    lowering.emit.assemble("fence.proxy.async.shared::cta;", {});
}

// Pallas's `commit_smem` is this fence and then a barrier.
bool isFencedNext(Operation *op) {
  const auto nextEffect = [](Operation *each) {
    do
      each = each->getNextNode();
    while (each != nullptr && isPure(each));
    return each;
  };
  Operation *fence = nextEffect(op);
  if (fence == nullptr || fence->getName().getStringRef() != "nvvm.fence.proxy")
    return false;
  std::string kind;
  llvm::raw_string_ostream(kind) << fence->getAttr("kind");
  auto barrier = dyn_cast_if_present<LLVM::InlineAsmOp>(nextEffect(fence));
  return StringRef(kind).contains("async.shared") && barrier &&
         barrier.getAsmString() == "bar.sync $0, 128;";
}

// The warpgroup acts as one: the store follows all its reads, and all of it sees the store.
LogicalResult lowerStore(Lowering &lowering, VectorStoreOp op) {
  if (failed(
          verifyAccess(lowering, op, op.getDestination(), op.getValueToStore(), op.getOptimized())))
    return failure();
  const Reference ref = lowering.reference(op.getDestination());
  const Tile tile = lowering.tile(op.getValueToStore());
  const auto storeOnOne = [&](const Reference &target) {
    if (op.getAtomicType())
      return storeAtomically(lowering, op, target, tile);
    storeTile(lowering, target, tile);
    return success();
  };
  lowering.syncWarpgroup();
  if (failed(op.getMultimem() ? storeOnEveryPe(lowering, op, ref, tile, storeOnOne)
                              : storeOnOne(ref)))
    return failure();
  // So do the copy engine and the tensor cores.
  if (ref.space() == kSharedSpace && !isFencedNext(op))
    fenceForAsyncReaders(lowering);
  lowering.syncWarpgroup();
  return success();
}

LogicalResult lowerWaitForThreadCopies(Lowering &lowering, Operation *op) {
  lowering.emit.assemble(
      "cp.async.wait_group " + Twine(op->getAttrOfType<IntegerAttr>("n").getInt()) + ";", {});
  fenceForAsyncReaders(lowering);
  lowering.syncWarpgroup();
  return op->getParentOfType<WarpMapOp>() ? notLowered(op, "inside `warp_map`") : success();
}

// Each thread arrives at the other block's barrier, and expects the bytes that it sends itself.
LogicalResult lowerStoreToBlock(Lowering &lowering, AsyncStoreSmemOp op) {
  Emitter &emit = lowering.emit;
  std::string instruction = "st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.b32";
  if (const std::optional<AtomicKind> kind = op.getAtomicType()) {
    if (!getElementTypeOrSelf(op.getValueToStore()).isInteger(32))
      return op.emitOpError("has an `atomic_type`, which the hardware has only for i32");
    instruction = "red.async.relaxed.cluster.shared::cluster.mbarrier::complete_tx::bytes." +
                  stringifyAtomicKind(*kind).lower() + (*kind < AtomicKind::And ? ".s32" : ".b32");
  }
  if (failed(
          verifyAccess(lowering, op, op.getDestination(), op.getValueToStore(), op.getOptimized())))
    return failure();
  Reference ref = lowering.reference(op.getDestination());
  auto [layout, positions, values] = lowering.tile(op.getValueToStore());
  const bool isNarrow = ref.view.packing != 1;
  const bool isWhole = seeAsBytes(emit, ref, layout);
  Addresses addresses(lowering, ref, layout);
  const int64_t count = std::max<int64_t>(4 / ref.view.elementBytes, 1);
  if (!isWhole || addresses.run < count || values[0].getType().isInteger(1))
    return op.emitOpError("needs a layout in which each thread has aligned 32-bit words");
  if (isNarrow)
    values = packBytes(emit, values);
  const Type word = emit.getIntegerType(8 * count * ref.view.elementBytes);
  if (word.isInteger(64))
    instruction.replace(instruction.size() - 2, 2, "64");
  std::array<Value, 3> coordinates;
  coordinates[static_cast<size_t>(op.getClusterDim())] = lowering.scalar(op.getClusterIdx());
  const Value rank = rankInCluster(lowering, coordinates);
  const Value barrier =
      addressInBlock(emit, linearPointer(emit, lowering.reference(op.getBarrier())), rank);
  const Value sends = isOriginal(lowering, layout);
  emit.assemble(
      "mbarrier.arrive.expect_tx.release.cluster.shared::cluster.b64 _, [$0], $1;",
      {barrier, emit.make<LLVM::SelectOp>(sends, emit.i32(addresses.size() * ref.view.elementBytes),
                                          emit.i32(0))});
  emit.when(sends, [&, sent = ValueRange(values)] {
    for (size_t index = 0; index < addresses.size(); index += count)
      emit.assemble(instruction + " [$0], $1, [$2];",
                    {addressInBlock(emit, addresses.pointerTo(index), rank),
                     emit.pack(sent.slice(index, count), word), barrier});
  });
  return success();
}

} // namespace

LogicalResult lowerLoadByThreads(Lowering &lowering, AsyncLoadOp op) {
  Emitter &emit = lowering.emit;
  if (op->getParentOfType<WarpMapOp>() || llvm::any_of(op.getIndices(), isTile))
    return notLowered(op, "with no barrier, that gathers or is inside `warp_map`,");
  Reference from = lowering.reference(op.getSource());
  if (const Value pe = op.getGmemPeerId()) {
    if (failed(requireSymmetric(lowering, op, op.getSource())) ||
        failed(verifyPe(lowering, op, pe, op.getPredicate())))
      return failure();
    from.base = pointerOnPe(lowering, from.base, checkedPe(lowering, op, pe, op.getPredicate()));
  }
  const std::vector<Digit> axes = std::exchange(from.view.axes.digits, {});
  for (const auto [index, length, axis] : llvm::zip(op.getIndices(), op.getSliceLengths(), axes)) {
    from.start =
        emit.add(from.start,
                 emit.times(emit.resize(lowering.scalar(index), emit.getI64Type()), axis.stride));
    from.view.unknowns.push_back({2, knownMultiple(index) * axis.stride});
    if (length >= 0)
      from.view.axes.digits.push_back({length, axis.stride});
  }
  Reference to = lowering.reference(op.getDestination());
  auto layout =
      ThreadLayout::coalesced(op.getDestination().getType().getShape(), to.view.elementBytes);
  ThreadLayout same = layout;
  const bool areWhole = seeAsBytes(emit, from, same) && seeAsBytes(emit, to, layout);
  Addresses sources(lowering, from, layout);
  Addresses targets(lowering, to, layout);
  const int64_t run = std::min(sources.run, targets.run);
  const int64_t bytes = run * to.view.elementBytes;
  if (!areWhole || bytes < 4)
    return op.emitOpError("with no barrier needs aligned pieces of 4 bytes or more. If its indices "
                          "give them, say so with `assume_multiple`.");
  const Value predicate = lowering.scalar(op.getPredicate());
  lowering.syncWarpgroup();
  emit.when(emit.both(isOriginal(lowering, layout), predicate), [&] {
    for (size_t index = 0; index < sources.size(); index += run)
      emit.assemble(Twine("cp.async.") + (bytes == 16 ? "cg" : "ca") +
                        ".shared.global [$0], [$1], " + Twine(bytes) + ";",
                    {emit.addressOf(targets.pointerTo(index)),
                     emit.make<LLVM::AddrSpaceCastOp>(emit.getType<LLVM::LLVMPointerType>(1),
                                                      sources.pointerTo(index))});
  });
  emit.assemble("@$0 cp.async.commit_group;",
                predicate ? predicate : emit.integer(emit.getI1Type(), 1));
  return success();
}

ArrayRef<Rule> accessRules() {
  static constexpr std::array kRules{
      Rule{"nvvm.cp.async.wait.group", lowerWaitForThreadCopies},
      ruleFor<VectorLoadOp, lowerLoad>(),
      ruleFor<VectorStoreOp, lowerStore>(),
      ruleFor<AsyncStoreSmemOp, lowerStoreToBlock>(),
  };
  return kRules;
}

} // namespace tilewire::mosaic::ptx
