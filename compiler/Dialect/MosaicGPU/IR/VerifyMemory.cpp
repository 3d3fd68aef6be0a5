// Verifies the operations on barriers, global, shared and tensor memory.

#include "compiler/Dialect/MosaicGPU/IR/MosaicGPU.h"

#include "mlir/IR/BuiltinOps.h"

#include "mlir/IR/Matchers.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;

namespace tilewire::mosaic {
namespace {

using Shape = SmallVector<int64_t>;
using Ref = TypedValue<MemRefType>;

LogicalResult verifyShape(Operation *op, StringRef name, Value value, ArrayRef<int64_t> wanted) {
  const ArrayRef<int64_t> shape = shapeOf(value);
  if (shape == wanted)
    return success();
  return op->emitOpError() << "`" << name << "` must have the shape [" << wanted << "], not ["
                           << shape << "]";
}

LogicalResult verifyLength(Operation *op, StringRef name, size_t length, int64_t wanted) {
  if (std::cmp_equal(length, wanted))
    return success();
  return op->emitOpError() << "`" << name << "` must have " << wanted << " entries, not " << length;
}

LogicalResult verifyRange(Operation *op, StringRef what, ArrayRef<int64_t> values, int64_t least,
                          int64_t most) {
  for (const int64_t value : values)
    if (value < least || value > most)
      return op->emitOpError() << what << " must be from " << least << " to " << most << ", not "
                               << value;
  return success();
}

// A transposed view is contiguous too: a copy engine can take its dimensions in any order.
LogicalResult verifyContiguous(Operation *op, StringRef name, Ref ref) {
  if (failed(verifySpace(op, name, ref, Space::Shared)))
    return failure();
  MemRefType type = ref.getType();
  if (type.hasStaticShape() && type.isStrided()) {
    int64_t reach = 1;
    for (const auto [size, stride] : llvm::zip(type.getShape(), type.getStridesAndOffset().first))
      reach += size == 1 ? 0 : (size - 1) * std::max<int64_t>(stride, 0);
    if (reach == type.getNumElements())
      return success();
  }
  return op->emitOpError() << "`" << name << "` must be contiguous, but is " << ref.getType();
}

LogicalResult verifyMinorStride(Operation *op, Ref source) {
  MemRefType type = source.getType();
  if (type.getRank() == 0 || type.getShape().back() == 1 || type.isLastDimUnitStride())
    return success();
  return op->emitOpError() << "the last dimension of `source` must be contiguous, but it is "
                           << type;
}

// Gives the shape of the slice, without the dimensions that it drops.
FailureOr<Shape> verifySlice(Operation *op, StringRef name, Ref global, ValueRange indices,
                             ArrayRef<int64_t> lengths) {
  const int64_t rank = global.getType().getRank();
  if (failed(verifySpace(op, name, global, Space::Global)) ||
      failed(verifyLength(op, "indices", indices.size(), rank)) ||
      failed(verifyLength(op, "slice_lengths", lengths.size(), rank)) ||
      failed(verifyRange(op, "each of `slice_lengths`", lengths, -1, INT32_MAX)))
    return failure();
  Shape shape;
  bool gathers = false;
  for (const auto [index, length] : llvm::zip(indices, lengths)) {
    if (length != -1)
      shape.push_back(length);
    const auto vector = dyn_cast<VectorType>(index.getType());
    if (vector && std::exchange(gathers, true))
      return op->emitOpError("may have only one vector among its `indices`");
    if (vector && vector.getNumElements() != length)
      return op->emitOpError() << "has a vector of " << vector.getNumElements()
                               << " indices for a slice of length " << length;
  }
  return shape;
}

LogicalResult verifyDistinct(Operation *op, ArrayAttr collective) {
  for (const Attribute dimension : collective)
    if (llvm::count(collective, dimension) != 1)
      return op->emitOpError() << "`collective` repeats the dimension " << dimension;
  return success();
}

LogicalResult verifyAnswer(Operation *op, Value answer) {
  return success(succeeded(verifyShape(op, "cancellation_result", answer, 16)) &&
                 succeeded(verifySpace(op, "cancellation_result", answer, Space::Shared)));
}

LogicalResult verifyStore(Operation *op, Value value, Ref destination, std::optional<Space> space) {
  return success(succeeded(verifySameElements(op, value, destination)) &&
                 succeeded(verifyShape(op, "destination", destination, shapeOf(value))) &&
                 (!space || succeeded(verifySpace(op, "destination", destination, *space))));
}

LogicalResult verifyCopyToTmem(Operation *op, Ref source, Ref destination,
                               ArrayRef<int64_t> shape) {
  return success(succeeded(verifySameElements(op, source, destination)) &&
                 succeeded(verifySpace(op, "source", source, Space::Shared)) &&
                 succeeded(verifySpace(op, "destination", destination, Space::Tensor)) &&
                 succeeded(verifyShape(op, "source", source, shape)));
}

// `source` holds pieces of 128 rows and `columns` columns, each stored in the shape `piece`.
LogicalResult verifyTiledCopyToTmem(Operation *op, Ref source, Ref destination, int64_t columns,
                                    std::array<int64_t, 2> piece) {
  const ArrayRef<int64_t> shape = destination.getType().getShape();
  if (shape[0] % kThreads != 0 || shape[1] % columns != 0)
    return op->emitOpError() << "the shape of `destination` must be a multiple of [128, " << columns
                             << "], not [" << shape << "]";
  return verifyCopyToTmem(op, source, destination,
                          {shape[0] / kThreads, shape[1] / columns, piece[0], piece[1]});
}

} // namespace

LogicalResult verifySpace(Operation *op, StringRef name, Value ref, Space space) {
  static constexpr std::array kNames{"GMEM", "SMEM", "another block's SMEM", "TMEM"};
  if (spaceOf(ref.getType()) == space)
    return success();
  return op->emitOpError() << "`" << name << "` must be in " << kNames[static_cast<int>(space)]
                           << ", but is " << ref.getType();
}

LogicalResult verifySameElements(Operation *op, Value first, Value second) {
  if (getElementTypeOrSelf(first) == getElementTypeOrSelf(second))
    return success();
  return op->emitOpError() << "needs the same element type in " << first.getType() << " and "
                           << second.getType();
}

LogicalResult ArriveExpectTxOp::verify() {
  if (static_cast<bool>(getBytes()) == getExpectTx().has_value())
    return emitOpError("needs its byte count once, as an operand or as `expect_tx`");
  return success();
}

LogicalResult TryClusterCancelOp::verify() { return verifyAnswer(*this, getCancellationResult()); }

LogicalResult QueryClusterCancelOp::verify() {
  return verifyAnswer(*this, getCancellationResult());
}

LogicalResult AsyncLoadOp::verify() {
  FailureOr<Shape> shape =
      verifySlice(*this, "source", getSource(), getIndices(), getSliceLengths());
  if (failed(shape) || failed(verifySameElements(*this, getSource(), getDestination())) ||
      failed(verifyMinorStride(*this, getSource())) ||
      failed(verifyContiguous(*this, "destination", getDestination())) ||
      failed(verifyDistinct(*this, getCollective())))
    return failure();
  if (!getBarrier() && (!getCollective().empty() || getLeaderTracked()))
    return emitOpError("needs a barrier for `collective` and `leader_tracked`");
  if (!getBarrier() && getOobFillMode() != FillMode::PromiseInBounds)
    return emitOpError("needs a barrier, or else an `oob_fill_mode` of promise_in_bounds (1)");
  if (const auto parts = dyn_cast_or_null<CopyPartitionedAttr>(getLeaderTrackedAttr())) {
    const int64_t axis = parts.getAxis();
    if (failed(verifyRange(*this, "the partitioned axis", axis, 0, std::ssize(*shape) - 1)))
      return failure();
    if ((*shape)[axis] % 2 != 0)
      return emitOpError() << "cannot halve a slice of length " << (*shape)[axis];
    (*shape)[axis] /= 2;
  }
  return verifyShape(*this, "destination", getDestination(), *shape);
}

LogicalResult AsyncLoadIm2colOp::verify() {
  const int64_t rank = getSource().getType().getRank();
  const MemRefType rows = getDestination().getType();
  const int64_t bits = storageBits(rows.getElementType());
  if (failed(verifySpace(*this, "source", getSource(), Space::Global)) ||
      failed(verifyRange(*this, "the rank of `source`", rank, 3, 5)) ||
      failed(verifyMinorStride(*this, getSource())) ||
      failed(verifySameElements(*this, getSource(), getDestination())) ||
      failed(verifyContiguous(*this, "destination", getDestination())))
    return failure();
  if (bits < 8 || rows.getElementType().isInteger(1))
    return emitOpError() << "needs elements of 8 bits or more, not " << rows.getElementType();
  if (rows.getRank() < 2)
    return emitOpError() << "`destination` must have rank 2 or more, but is " << rows;

  const int64_t channels = rows.getShape().back();
  const int64_t windows = ShapedType::getNumElements(rows.getShape().drop_back());
  if (failed(verifyRange(*this, "the number of channels", channels, 1, 256)) ||
      failed(verifyRange(*this, "the number of windows", windows, 1, 1024)))
    return failure();
  if (channels * bits % 128 != 0)
    return emitOpError() << "a row of `destination` must be a multiple of 16 bytes, not "
                         << channels * bits / 8;

  const int64_t spatial = rank - 2;
  const int64_t limit = int64_t{1} << (16 / spatial);
  const auto verifyList = [&](StringRef name, ArrayRef<int64_t> values, int64_t least,
                              int64_t most) {
    return succeeded(verifyLength(*this, name, values.size(), spatial)) &&
           succeeded(verifyRange(*this, ("each of `" + name + "`").str(), values, least, most));
  };
  // An offset that is not a constant is tested when it is used.
  const auto offsets = llvm::map_to_vector(getFilterOffsets(), [](Value offset) -> int64_t {
    APInt value;
    if (!matchPattern(offset, m_ConstantInt(&value)))
      return 0;
    return value.getBitWidth() == 16 ? value.getZExtValue() : value.getSExtValue();
  });
  return success(
      succeeded(verifyLength(*this, "indices", getIndices().size(), rank)) &&
      verifyList("filter_offsets", offsets, 0, limit - 1) &&
      verifyList("window_lower_bounds", getWindowLowerBounds(), -limit / 2, limit / 2 - 1) &&
      verifyList("window_upper_bounds", getWindowUpperBounds(), -limit / 2, limit / 2 - 1) &&
      verifyList("window_strides", getWindowStrides(), 1, 8));
}

LogicalResult AsyncPrefetchOp::verify() {
  if (failed(verifySlice(*this, "source", getSource(), getIndices(), getSliceLengths())))
    return failure();
  return verifyDistinct(*this, getCollective());
}

LogicalResult AsyncStoreOp::verify() {
  if (getGmemPeerId() && getIsGlobalBroadcast())
    return emitOpError("cannot have both `gmem_peer_id` and `is_global_broadcast`");
  const FailureOr<Shape> shape =
      verifySlice(*this, "destination", getDestination(), getIndices(), getSliceLengths());
  return success(succeeded(shape) &&
                 succeeded(verifySameElements(*this, getSource(), getDestination())) &&
                 succeeded(verifyContiguous(*this, "source", getSource())) &&
                 succeeded(verifyShape(*this, "source", getSource(), *shape)));
}

LogicalResult AsyncStoreSmemOp::verify() {
  return verifyStore(*this, getValueToStore(), getDestination(), Space::Shared);
}

LogicalResult VectorStoreOp::verify() {
  return verifyStore(*this, getValueToStore(), getDestination(),
                     getMultimem() ? std::optional(Space::Global) : std::nullopt);
}

LogicalResult MultimemLoadReduceOp::verify() {
  const Type element = getSource().getType().getElementType();
  const PeerReduction kind = getReductionType();
  const bool isSignless = kind == PeerReduction::Min || kind == PeerReduction::Max;
  bool exists = kind == PeerReduction::Add;
  if (element.isInteger(32) || element.isInteger(64))
    exists = !isSignless;
  else if (isa<Float16Type, BFloat16Type, Float8E4M3FNType, Float8E5M2Type>(element))
    exists |= isSignless;
  else if (!element.isF32())
    return emitOpError() << "cannot reduce elements of type " << element;
  if (!exists)
    return emitOpError() << "has no `" << stringifyEnum(kind) << "` for " << element
                         << ": integers take all but min and max, f32 takes add, and narrower "
                            "floats take add, min and max";
  return verifySpace(*this, "source", getSource(), Space::Global);
}

LogicalResult TmemAllocOp::verify() {
  if (failed(verifySpace(*this, "smem_ptr", getSmemPtr(), Space::Shared)) ||
      failed(verifySpace(*this, "result", getResult(), Space::Tensor)))
    return failure();
  const int64_t packing = getPacking();
  const int64_t columns = getType().getDimSize(1);
  if (packing != 1 && packing * storageBits(getType().getElementType()) != 32)
    return emitOpError() << "`packing` must be 1 or fill 32 bits, but is " << packing << " for "
                         << getType().getElementType();
  if (columns % packing != 0)
    return emitOpError() << "cannot pack " << columns << " columns by " << packing;
  if (columns / packing > kTensorMemoryColumns)
    return emitOpError() << "needs " << columns / packing
                         << " columns of tensor memory, but a block has 512";
  return success();
}

LogicalResult TmemDeallocOp::verify() {
  return verifySpace(*this, "tmem_ref", getTmemRef(), Space::Tensor);
}

LogicalResult SliceTmemOp::verify() {
  if (getOffset() % 4 != 0)
    return emitOpError() << "`offset` must be a multiple of 4, not " << getOffset();
  return success(succeeded(verifySpace(*this, "source", getSource(), Space::Tensor)) &&
                 succeeded(verifySpace(*this, "result", getResult(), Space::Tensor)));
}

LogicalResult TmemLayoutCastOp::verify() {
  return verifySpace(*this, "ref", getRef(), Space::Tensor);
}

LogicalResult AsyncLoadTmemOp::inferReturnTypes(MLIRContext *, std::optional<Location> location,
                                                Adaptor adaptor, SmallVectorImpl<Type> &types) {
  auto vector = dyn_cast<VectorType>(vectorFor(adaptor.getSource().getType()));
  if (!vector || vector.getRank() != 2)
    return emitOptionalError(location, "no vector can hold ", adaptor.getSource().getType());
  types.push_back(vector);
  if (adaptor.getReduce())
    types.push_back(VectorType::get(vector.getDimSize(0), vector.getElementType()));
  return success();
}

LogicalResult AsyncLoadTmemOp::verify() {
  const Type element = getSource().getType().getElementType();
  if (getReduce() && !element.isF32() && !element.isSignlessInteger(32))
    return emitOpError() << "can reduce only f32 and i32, not " << element;
  return verifySpace(*this, "source", getSource(), Space::Tensor);
}

LogicalResult AsyncStoreTmemOp::verify() {
  return verifyStore(*this, getSource(), getDestination(), Space::Tensor);
}

LogicalResult AsyncStoreSmemToTmemOp::verify() {
  return verifyCopyToTmem(*this, getSource(), getDestination(), shapeOf(getDestination()));
}

LogicalResult AsyncStoreScalesSmemToTmemOp::verify() {
  // Only Pallas's modules may have this form of `b_scale`, for a pair of blocks with 64 rows each.
  const auto module = getOperation()->getParentOfType<ModuleOp>();
  if (const ArrayRef<int64_t> shape = shapeOf(getDestination());
      module && module->hasAttr("tilewire.parameters") && shapeOf(getSource())[2] == 64 &&
      shape[0] == 256 && shape[1] % 4 == 0)
    return verifyCopyToTmem(*this, getSource(), getDestination(), {1, shape[1] / 4, 64, 16});
  return verifyTiledCopyToTmem(*this, getSource(), getDestination(), 4, {32, 16});
}

LogicalResult AsyncStoreSparseMetadataSmemToTmemOp::verify() {
  return verifyTiledCopyToTmem(*this, getSource(), getDestination(), 64, {128, 64});
}

LogicalResult SliceSmemOp::verify() {
  return verifySpace(*this, "result", getResult(), Space::Shared);
}

LogicalResult ReinterpretCastOp::verify() {
  const int64_t before = getSource().getType().getNumElements();
  if (before != getType().getNumElements())
    return emitOpError() << "cannot view " << before << " elements as "
                         << getType().getNumElements();
  return verifySameElements(*this, getSource(), getResult());
}

LogicalResult GetClusterRefOp::inferReturnTypes(MLIRContext *context,
                                                std::optional<Location> location, Adaptor adaptor,
                                                SmallVectorImpl<Type> &types) {
  const auto source = dyn_cast<MemRefType>(adaptor.getSource().getType());
  if (!source)
    return emitOptionalError(location, "`source` must be a memref");
  types.push_back(
      MemRefType(MemRefType::Builder(source).setMemorySpace(SmemClusterAttr::get(context))));
  return success();
}

LogicalResult PrintLayoutOp::verify() {
  const Type type = getValue().getType();
  if (isa<VectorType>(type) || spaceOf(type) == Space::Shared || spaceOf(type) == Space::Tensor)
    return success();
  return emitOpError() << "`value` must be in TMEM or SMEM, but is " << type;
}

} // namespace tilewire::mosaic
