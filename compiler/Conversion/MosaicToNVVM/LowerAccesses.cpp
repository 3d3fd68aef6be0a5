// The operations in which each thread loads or stores its own part of a tile.

#include "compiler/Conversion/MosaicToNVVM/Addresses.h"

#include "mlir/Dialect/MemRef/IR/MemRef.h"

using namespace mlir;

namespace tilewire::mosaic {
namespace {

LogicalResult verifyAccess(Emitter &emit, Operation *op, Value memref, Value tile,
                           std::optional<bool> optimized) {
  Value root = memref;
  while (root.getDefiningOp() != nullptr && root.getDefiningOp()->getNumOperands() != 0)
    root = root.getDefiningOp()->getOperand(0);
  if (!isTile(tile) || root.getDefiningOp<memref::AllocaOp>())
    return notLowered(op, "of a thread's own memory or registers");
  if (!getElementTypeOrSelf(tile).isIntOrFloat())
    return notLowered(op, "of this element type");
  Reference ref = emit.reference(memref);
  ThreadLayout layout = layoutOf(tile);
  if (optimized.value_or(true) && ref.view.isTransformed() &&
      !(seeAsBytes(emit, ref, layout) && ref.view.isLinearIn(layout)))
    return op->emitOpError(
        "cannot be optimized, since the tiles of its reference and its layout do "
        "not line up. Use `assume_multiple`, or set `optimized` to false.");
  return success();
}

LogicalResult lowerLoad(Emitter &emit, VectorLoadOp op) {
  if (failed(verifyAccess(emit, op, op.getSource(), op, op.getOptimized())))
    return failure();
  return emit.replace(op, loadTile(emit, emit.reference(op.getSource()), layoutOf(op),
                                   carrier(op.getType().getElementType())));
}

LogicalResult storeAtomically(Emitter &emit, VectorStoreOp op, const Reference &ref,
                              const Tile &tile) {
  using enum LLVM::AtomicBinOp;
  const Type element = getElementTypeOrSelf(op.getValueToStore());
  const bool isFloat = isa<FloatType>(element);
  // LLVM makes a loop of compare-and-swap for those that the GPU lacks.
  const std::array kinds{add, isUnsigned(op) ? umin : min, isUnsigned(op) ? umax : max, _and, _or,
                         _xor};
  constexpr std::array kFloatKinds{fadd, fmin, fmax};
  const auto number = static_cast<size_t>(*op.getAtomicType());
  if (element.getIntOrFloatBitWidth() < (isFloat ? 16 : 8) ||
      (isFloat && number >= kFloatKinds.size()))
    return op.emitOpError() << "has no atomic `" << stringifyAtomicKind(*op.getAtomicType())
                            << "` for " << element;
  const auto kind = isFloat ? kFloatKinds[number] : kinds[number];
  emit.when(isFirstHolder(emit, tile.layout), [&] {
    Addresses addresses(emit, ref, tile.layout);
    for (const auto [index, value] : llvm::enumerate(tile.values))
      LLVM::AtomicRMWOp::create(emit, kind, addresses.pointerTo(index), value,
                                LLVM::AtomicOrdering::monotonic);
  });
  return success();
}

void fenceForAsyncReaders(Emitter &emit) {
  if (emit.architecture.capability >= 90)
    emit.assemble("fence.proxy.async.shared::cta;", {});
}

// Pallas's `commit_smem` is this fence and then a barrier.
bool isFencedNext(Operation *op) {
  auto fence = dyn_cast_if_present<NVVM::FenceProxyOp>(nextEffect(op));
  return fence && fence.getKind() == NVVM::ProxyKind::async_shared &&
         syncsWarpgroup(nextEffect(fence));
}

// The warpgroup acts as one: the store follows all its reads, and all of it sees the store.
LogicalResult lowerStore(Emitter &emit, VectorStoreOp op) {
  if (failed(verifyAccess(emit, op, op.getDestination(), op.getValueToStore(), op.getOptimized())))
    return failure();
  const Reference ref = emit.reference(op.getDestination());
  const Tile tile = emit.tile(op.getValueToStore());
  const auto storeOnOne = [&](const Reference &target) {
    if (op.getAtomicType())
      return storeAtomically(emit, op, target, tile);
    storeTile(emit, target, tile);
    return success();
  };
  emit.syncWarpgroup();
  if (failed(op.getMultimem() ? storeOnEveryPe(emit, op, ref, tile, storeOnOne) : storeOnOne(ref)))
    return failure();
  // The copy engine and the tensor cores must see the store too.
  if (ref.space() == kSharedSpace && !isFencedNext(op))
    fenceForAsyncReaders(emit);
  emit.syncWarpgroup();
  return success();
}

LogicalResult lowerWaitForThreadCopies(Emitter &emit, NVVM::CpAsyncWaitGroupOp op) {
  if (emit.isInWarpMap())
    return op.emitOpError("waits for copies that the whole warpgroup makes, and so cannot be "
                          "inside `warp_map`");
  emit.assemble("cp.async.wait_group " + Twine(op.getN()) + ";", {});
  fenceForAsyncReaders(emit);
  emit.syncWarpgroup();
  return success();
}

// Each thread arrives at the other block's barrier, and expects the bytes that it sends itself.
LogicalResult lowerStoreToBlock(Emitter &emit, AsyncStoreSmemOp op) {
  std::string instruction = "st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.b32";
  if (const std::optional<AtomicKind> kind = op.getAtomicType()) {
    const Type element = getElementTypeOrSelf(op.getValueToStore());
    if (!element.isInteger(32) && !(element.isInteger(64) && *kind == AtomicKind::Add))
      return op.emitOpError("has an `atomic_type`, which the hardware has only for i32, and for "
                            "sums of i64");
    instruction = "red.async.relaxed.cluster.shared::cluster.mbarrier::complete_tx::bytes." +
                  stringifyAtomicKind(*kind).lower() +
                  (*kind >= AtomicKind::And                  ? ".b32"
                   : isUnsigned(op) || element.isInteger(64) ? ".u32"
                                                             : ".s32");
  }
  if (failed(verifyAccess(emit, op, op.getDestination(), op.getValueToStore(), op.getOptimized())))
    return failure();
  Reference ref = emit.reference(op.getDestination());
  auto [layout, positions, values] = emit.tile(op.getValueToStore());
  const int64_t packing = ref.view.packing;
  const bool isWhole = seeAsBytes(emit, ref, layout);
  Addresses addresses(emit, ref, layout);
  const int64_t count = std::max<int64_t>(4 / ref.view.elementBytes, 1);
  if (!isWhole || addresses.run < count || values[0].getType().isInteger(1))
    return op.emitOpError("needs a layout in which each thread has aligned 32-bit words");
  if (packing != 1)
    values = emit.packAll(values, emit.getI8Type(), packing);
  const Type word = emit.getIntegerType(8 * count * ref.view.elementBytes);
  if (word.isInteger(64))
    instruction.replace(instruction.size() - 2, 2, "64");
  std::array<Value, 3> coordinates;
  coordinates[static_cast<size_t>(op.getClusterDim())] = emit.scalar(op.getClusterIdx());
  const Value rank = rankInCluster(emit, coordinates);
  const Value barrier =
      addressInBlock(emit, linearPointer(emit, emit.reference(op.getBarrier())), rank);
  const Value sends = isFirstHolder(emit, layout);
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

// Returns, as i64, the gathered index of each element that the thread has of `target`.
Values rowsOfElements(Emitter &emit, Value indices, const View &target, size_t axis,
                      const ThreadLayout &layout) {
  Selection along{0, target.axes};
  for (const auto [each, digit] : llvm::enumerate(along.axes.digits))
    digit.stride = each == axis ? 1 : 0;
  Values rows =
      selectElements(emit, rowIndices(emit, indices), elementsOf(indices), along, layout).values;
  return emit.resizeAll(rows, emit.getI64Type());
}

} // namespace

LogicalResult lowerLoadByThreads(Emitter &emit, AsyncLoadOp op) {
  if (emit.isInWarpMap())
    return op.emitOpError("with no barrier is made by the whole warpgroup, and so cannot be inside "
                          "`warp_map`");
  Reference from = emit.reference(op.getSource());
  if (const Value pe = op.getGmemPeerId()) {
    if (failed(requireSymmetric(emit, op, op.getSource())) ||
        failed(verifyPe(emit, op, pe, op.getPredicate())))
      return failure();
    from.base = pointerOnPe(emit, from.base, checkedPe(emit, op, pe, op.getPredicate()));
  }
  const std::vector<Digit> axes = std::exchange(from.view.axes.digits, {});
  // In a gather the view stays at the first row, and each piece adds the offset of its own.
  Value rows;
  size_t gathered = 0;
  int64_t rowStride = 0;
  for (const auto [index, length, axis] : llvm::zip(op.getIndices(), op.getSliceLengths(), axes)) {
    if (isa<VectorType>(index.getType())) {
      rows = index;
      gathered = from.view.axes.digits.size();
      rowStride = axis.stride;
      from.view.unknowns.push_back({2, axis.stride});
      from.view.axes.digits.push_back({length, 0});
      continue;
    }
    from.start = emit.add(
        from.start, emit.times(emit.resize(emit.scalar(index), emit.getI64Type()), axis.stride));
    from.view.unknowns.push_back({2, knownMultiple(index) * axis.stride});
    if (length >= 0)
      from.view.axes.digits.push_back({length, axis.stride});
  }
  Reference to = emit.reference(op.getDestination());
  auto layout =
      ThreadLayout::coalesced(op.getDestination().getType().getShape(), to.view.elementBytes);
  ThreadLayout same = layout;
  const bool areWhole = seeAsBytes(emit, from, same) && seeAsBytes(emit, to, layout);
  Addresses sources(emit, from, layout);
  Addresses targets(emit, to, layout);
  const int64_t run = std::min(sources.run, targets.run);
  const int64_t bytes = run * to.view.elementBytes;
  if (!areWhole || bytes < 4)
    return op.emitOpError("with no barrier needs aligned pieces of 4 bytes or more. If its indices "
                          "give them, say so with `assume_multiple`.");
  const Values ownRows = rows ? rowsOfElements(emit, rows, to.view, gathered, layout) : Values();
  const auto sourceOf = [&](size_t index) {
    const Value pointer = sources.pointerTo(index);
    return rows ? emit.advance(pointer,
                               emit.times(ownRows[index], rowStride * bitsOf(op.getSource()) / 8))
                : pointer;
  };
  const Value predicate = emit.scalar(op.getPredicate());
  emit.syncWarpgroup();
  emit.when(emit.both(isFirstHolder(emit, layout), predicate), [&] {
    for (size_t index = 0; index < sources.size(); index += run)
      emit.assemble(Twine("cp.async.") + (bytes == 16 ? "cg" : "ca") +
                        ".shared.global [$0], [$1], " + Twine(bytes) + ";",
                    {emit.addressOf(targets.pointerTo(index)),
                     emit.make<LLVM::AddrSpaceCastOp>(emit.getType<LLVM::LLVMPointerType>(1),
                                                      sourceOf(index))});
  });
  emit.assemble("@$0 cp.async.commit_group;",
                predicate ? predicate : emit.integer(emit.getI1Type(), 1));
  return success();
}

void addAccessRules(Rules &rules) {
  rules.add(lowerLoad, lowerStore, lowerStoreToBlock, lowerWaitForThreadCopies);
}

} // namespace tilewire::mosaic
