// Loads and stores of tiles. Where it can, a thread computes one address and adds constants, and
// moves up to 16 bytes at a time. Otherwise it computes each element's address.

#include "compiler/Target/MosaicPTX/Lowering.h"

#include <map>
#include <numeric>

using namespace mlir;

namespace tilewire::mosaic::ptx {
namespace {

constexpr int64_t kWidestAccess = 16, kMatrixElements = 8;

class Addresses {
public:
  Addresses(Lowering &lowering, const Reference &ref, const ThreadLayout &layout)
      : lowering(lowering), emit(lowering.emit), ref(ref), layout(layout),
        positions(layout.held(ref.view.axes.size())) {
    for (const int64_t position : positions)
      offsets.push_back(bytesTo(position));
    for (const auto [stride, bytes] : llvm::zip(layout.strides, weights))
      bytes = bytesTo(stride);
    isLinear = ref.view.isSeparable() && threadsAddUp();
    if (!isLinear)
      return;
    alignment = std::reduce(weights.begin(), weights.end(), ref.view.alignment(),
                            std::gcd<int64_t, int64_t>);
    while (2 * run * ref.view.elementBytes <= kWidestAccess && allowsRun(2 * run, alignment))
      run *= 2;
  }

  // `ldmatrix` and `stmatrix` move four matrices of 8 x 8 elements, as tensor cores hold them. Each
  // lane then gives the address of one row.
  bool useMatrices() {
    if (!isLinear || ref.space() != kSharedSpace || ref.view.elementBytes != 2 || run != 2 ||
        lowering.architecture.capability < 90 || weights[0] != 4 || weights[1] != 8 ||
        offsets.size() % kMatrixElements != 0 || ref.view.alignment() % 16 != 0)
      return false;
    const std::array rows{
        weights[2], weights[3], weights[4], offsets[2] - offsets[0], offsets[4] - offsets[0],
        weights[5], weights[6]};
    for (int64_t index = 0; index < std::ssize(offsets); index += 2)
      if (offsets[index] % 16 != 0 || offsets[index] != offsets[index - index % kMatrixElements] +
                                                            (index / 2 & 1) * rows[3] +
                                                            (index / 4 & 1) * rows[4])
        return false;
    if (llvm::any_of(rows, [](int64_t bytes) { return bytes % 16 != 0; }))
      return false;
    weights = rows;
    run = kMatrixElements;
    return true;
  }

  // Of the thread's element with this index.
  Value pointerTo(size_t index) {
    const Type type = ref.start.getType();
    if (!isLinear) {
      const Value position =
          emit.add(emit.weighBits(lowering.thread, layout.strides, type), positions[index]);
      return swizzled(emit, ref, linearPointer(emit, ref, emit.evaluate(ref.view.axes, position)));
    }
    if (!first)
      first =
          emit.advance(linearPointer(emit, ref), emit.weighBits(lowering.thread, weights, type));
    // Whole periods of the swizzle can be added after it.
    const int64_t swizzle = ref.view.placement.swizzle;
    const int64_t inner = swizzle == 16 ? 0 : offsets[index] % (8 * swizzle);
    Value &pointer = withinPeriod[inner];
    if (!pointer)
      pointer = swizzled(emit, ref, emit.advance(first, emit.integer(type, inner)));
    return emit.advance(pointer, emit.integer(type, offsets[index] - inner));
  }

  [[nodiscard]] size_t size() const { return positions.size(); }

  // What `count` elements move as.
  [[nodiscard]] Type wordsFor(int64_t count) const {
    const int64_t bytes = count * ref.view.elementBytes;
    return bytes <= 4 ? Type(emit.getIntegerType(8 * bytes))
                      : VectorType::get(bytes / 4, emit.getI32Type());
  }

  bool isLinear = false;
  // How many of the thread's elements in a row are one aligned access.
  int64_t run = 1;

private:
  [[nodiscard]] int64_t bytesTo(int64_t position) const {
    return ref.view.bytesTo(evaluate(ref.view.axes, position));
  }

  [[nodiscard]] bool threadsAddUp() const {
    for (int64_t thread = 1; thread < kThreads; ++thread) {
      const int64_t start = layout.firstOf(thread);
      const int64_t bytes = ThreadLayout{weights}.firstOf(thread);
      for (const auto [position, offset] : llvm::zip(positions, offsets))
        if (bytesTo(start + position) != bytes + offset)
          return false;
    }
    return true;
  }

  [[nodiscard]] bool allowsRun(int64_t count, int64_t common) const {
    const int64_t bytes = ref.view.elementBytes;
    if (offsets.size() % count != 0 || common % (count * bytes) != 0)
      return false;
    for (int64_t index = 0; index < std::ssize(offsets); ++index)
      if (const int64_t start = offsets[index - index % count];
          start % (count * bytes) != 0 || offsets[index] != start + index % count * bytes)
        return false;
    return true;
  }

  Lowering &lowering;
  Emitter &emit;
  const Reference &ref;
  const ThreadLayout layout;
  const std::vector<int64_t> positions;
  // In bytes, for each of the thread's elements and for each bit of its number.
  std::vector<int64_t> offsets;
  std::array<int64_t, kThreadBits> weights{};
  int64_t alignment = 1;
  Value first;
  std::map<int64_t, Value> withinPeriod;
};

// Of the threads that hold the same elements, the first.
Value isOriginal(Lowering &lowering, const ThreadLayout &layout) {
  int64_t copyBits = 0;
  for (const auto [bit, stride] : llvm::enumerate(layout.strides))
    copyBits |= (stride == 0 ? 1 : 0) << bit;
  return lowering.emit.equals(lowering.emit.masked(lowering.thread, copyBits), 0);
}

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
  const Reference ref = lowering.reference(memref);
  if (optimized.value_or(true) && ref.view.isTransformed() &&
      !Addresses(lowering, ref, lowering.layoutOf(tile)).isLinear)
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
  if (element.getIntOrFloatBitWidth() < (isFloat ? 16 : 32) ||
      (isFloat && op.getAtomicType() != AtomicKind::Add))
    return notLowered(op, "with this `atomic_type` and element type");
  constexpr std::array kKinds{add, min, max, _and, _or, _xor};
  const auto kind = isFloat ? fadd : kKinds[static_cast<size_t>(*op.getAtomicType())];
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
  if (op.getMultimem())
    return notLowered(op, "with `multimem`");
  if (failed(
          verifyAccess(lowering, op, op.getDestination(), op.getValueToStore(), op.getOptimized())))
    return failure();
  const Reference ref = lowering.reference(op.getDestination());
  const Tile tile = lowering.tile(op.getValueToStore());
  lowering.syncWarpgroup();
  if (!op.getAtomicType())
    storeTile(lowering, ref, tile);
  else if (failed(storeAtomically(lowering, op, ref, tile)))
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
  if (op.getAtomicType())
    return notLowered(op, "with `atomic_type`");
  if (failed(
          verifyAccess(lowering, op, op.getDestination(), op.getValueToStore(), op.getOptimized())))
    return failure();
  const Reference ref = lowering.reference(op.getDestination());
  const Tile tile = lowering.tile(op.getValueToStore());
  Addresses addresses(lowering, ref, tile.layout);
  const int64_t count = 4 / ref.view.elementBytes;
  if (count == 0 || addresses.run < count || llvm::is_contained(tile.layout.strides, 0) ||
      tile.values[0].getType().isInteger(1))
    return notLowered(op, "in which a thread does not have aligned 32-bit words of its own");
  std::array<Value, 3> coordinates;
  coordinates[static_cast<size_t>(op.getClusterDim())] = lowering.scalar(op.getClusterIdx());
  const Value rank = rankInCluster(lowering, coordinates);
  const Value barrier =
      addressInBlock(emit, linearPointer(emit, lowering.reference(op.getBarrier())), rank);
  emit.assemble("mbarrier.arrive.expect_tx.release.cluster.shared::cluster.b64 _, [$0], $1;",
                {barrier, emit.i32(addresses.size() * ref.view.elementBytes)});
  for (size_t index = 0; index < addresses.size(); index += count)
    emit.assemble("st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.b32 [$0], $1, [$2];",
                  {addressInBlock(emit, addresses.pointerTo(index), rank),
                   emit.pack(ValueRange(tile.values).slice(index, count), emit.getI32Type()),
                   barrier});
  return success();
}

} // namespace

Values loadTile(Lowering &lowering, const Reference &ref, const ThreadLayout &layout,
                Type element) {
  Emitter &emit = lowering.emit;
  Addresses addresses(lowering, ref, layout);
  const bool usesMatrices = addresses.useMatrices();
  const Type stored = element.isInteger(1) ? emit.getI8Type() : element;
  Values values;
  for (size_t index = 0; index < addresses.size(); index += addresses.run) {
    const Value pointer = addresses.pointerTo(index);
    if (usesMatrices) {
      for (const Value word :
           emit.assemble("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {$0, $1, $2, $3}, [$4];",
                         emit.addressOf(pointer), SmallVector<Type>(4, emit.getI32Type())))
        values.append(emit.unpack(word, stored, 2));
      continue;
    }
    const Value words = emit.make<LLVM::LoadOp>(addresses.wordsFor(addresses.run), pointer,
                                                addresses.run * ref.view.elementBytes);
    values.append(emit.unpack(words, stored, addresses.run));
  }
  for (Value &value : values)
    value = emit.resize(value, element);
  return values;
}

void storeTile(Lowering &lowering, const Reference &ref, const Tile &tile) {
  Emitter &emit = lowering.emit;
  Addresses addresses(lowering, ref, tile.layout);
  const bool usesMatrices = addresses.useMatrices();
  Values values = tile.values;
  for (Value &value : values)
    if (value.getType().isInteger(1))
      value = emit.make<LLVM::ZExtOp>(emit.getI8Type(), value);
  for (size_t index = 0; index < addresses.size(); index += addresses.run) {
    const Value pointer = addresses.pointerTo(index);
    const ValueRange run = ValueRange(values).slice(index, addresses.run);
    if (usesMatrices) {
      Values operands{emit.addressOf(pointer)};
      for (size_t pair = 0; pair < run.size(); pair += 2)
        operands.push_back(emit.pack(run.slice(pair, 2), emit.getI32Type()));
      emit.assemble("stmatrix.sync.aligned.m8n8.x4.shared.b16 [$0], {$1, $2, $3, $4};", operands);
      continue;
    }
    LLVM::StoreOp::create(emit, emit.pack(run, addresses.wordsFor(addresses.run)), pointer,
                          addresses.run * ref.view.elementBytes);
  }
}

LogicalResult lowerLoadByThreads(Lowering &lowering, AsyncLoadOp op) {
  Emitter &emit = lowering.emit;
  if (op->getParentOfType<WarpMapOp>() || llvm::any_of(op.getIndices(), isTile))
    return notLowered(op, "with no barrier, that gathers or is inside `warp_map`,");
  Reference from = lowering.reference(op.getSource());
  const std::vector<Digit> axes = std::exchange(from.view.axes.digits, {});
  for (const auto [index, length, axis] : llvm::zip(op.getIndices(), op.getSliceLengths(), axes)) {
    from.start =
        emit.add(from.start,
                 emit.times(emit.resize(lowering.scalar(index), emit.getI64Type()), axis.stride));
    from.view.unknowns.push_back({2, knownMultiple(index) * axis.stride});
    if (length >= 0)
      from.view.axes.digits.push_back({length, axis.stride});
  }
  const Reference to = lowering.reference(op.getDestination());
  const auto layout =
      ThreadLayout::coalesced(op.getDestination().getType().getShape(), to.view.elementBytes);
  Addresses sources(lowering, from, layout);
  Addresses targets(lowering, to, layout);
  const int64_t run = std::min(sources.run, targets.run);
  const int64_t bytes = run * to.view.elementBytes;
  if (bytes < 4)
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
