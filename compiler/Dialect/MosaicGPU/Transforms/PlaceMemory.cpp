// Places the buffers of shared and tensor memory. A transform or a layout may be stated on any view
// of a buffer, and holds for the whole of it. A buffer of which nothing is stated stays row-major,
// since only a custom primitive could tell.

#include "compiler/Dialect/MosaicGPU/Analysis/View.h"
#include "compiler/Dialect/MosaicGPU/Transforms/Passes.h"

#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Interfaces/LoopLikeInterface.h"
#include "llvm/ADT/MapVector.h"

using namespace mlir;

namespace tilewire::mosaic {
namespace {

// A swizzle repeats after eight rows.
constexpr int64_t kSwizzleRows = 8;

// Saturates, since the sizes come from the user.
int64_t bytesOf(Value buffer) {
  uint64_t bits = bitsOf(buffer);
  for (const int64_t size : shapeOf(buffer))
    bits = llvm::SaturatingMultiply<uint64_t>(bits, size);
  return llvm::divideCeil(std::min(bits, uint64_t{1} << 48), 8);
}

// The buffer that `ref` views, or null if that shows only at run time.
Value bufferOf(Value ref) {
  ref = outerValueOf(ref);
  Operation *op = ownerOf(ref);
  if (isa<SliceSmemOp, AllocSmemOp, RunScopedOp, TmemAllocOp, SliceTmemOp, memref::ViewOp>(op))
    return ref;
  const bool isView =
      keepsStart(op) || isa<ViewLikeOpInterface, TmemLayoutCastOp, GetClusterRefOp>(op);
  return isView ? bufferOf(op->getOperand(0)) : nullptr;
}

// The view's last dimensions say how long the buffer's rows are, and in which order they lie.
llvm::Expected<IndexMap> tileBuffer(MemRefType view, int64_t elements, ArrayRef<int32_t> tile) {
  if (std::ssize(tile) > view.getRank() || !view.isStrided())
    return llvm::createStringError("the tile has more dimensions than the reference");
  const SmallVector<int64_t> strides = view.getStridesAndOffset().first;
  SmallVector<std::pair<int64_t, int64_t>> byStride;
  for (const auto [stride, size] : llvm::zip(ArrayRef(strides).take_back(tile.size()), tile))
    byStride.emplace_back(stride, size);
  llvm::sort(byStride, std::greater());
  SmallVector<int64_t> shape, sizes;
  for (const auto [stride, size] : byStride) {
    if (stride <= 0 || elements % stride != 0)
      return llvm::createStringError("the reference's strides do not divide its buffer");
    shape.push_back(elements / stride);
    sizes.push_back(std::min(size, shape.back()));
    elements = stride;
  }
  if (elements != 1)
    return llvm::createStringError("none of the tiled dimensions is contiguous");
  llvm::Expected<IndexMap> tiled = IndexMap::rowMajor(shape).tile(sizes);
  return tiled ? llvm::Expected<IndexMap>(tiled->inverse()) : tiled.takeError();
}

class Placer {
public:
  explicit Placer(const Kernel &kernel)
      : kernel(kernel), launched(kernel.launch().getSharedBytes()) {}

  LogicalResult run() {
    if (failed(kernel.forEachOp([&](Operation *op) { return readStatements(op); })) ||
        failed(kernel.forEachOp([&](Operation *op) { return placeFixed(op); })) ||
        failed(countColumns(*kernel.body, 0)))
      return failure();
    highest = std::max(highest, launched.value_or(0));
    if (highest > kMaxSharedBytes)
      return refuse(kernel.function, highest);
    int64_t top = highest;
    if (failed(placeScoped(*kernel.body, top, false)))
      return failure();
    kernel.setSharedBytes(highest);
    for (const auto &[buffer, placement] : placements)
      placement.assignTo(buffer);
    return success();
  }

private:
  static LogicalResult refuse(Operation *op, int64_t bytes) {
    return op->emitError() << "the kernel needs " << bytes
                           << " bytes of shared memory, but a block has " << kMaxSharedBytes;
  }

  LogicalResult state(Operation *op, Value buffer, Placement placement) {
    if (placement.order.digits.size() == 1 && placement.order.digits[0].stride == 1)
      placement.order = {};
    statedBy.try_emplace(buffer, op);
    const Placement &first = placements.try_emplace(buffer, placement).first->second;
    if (first.order == placement.order && first.swizzle == placement.swizzle)
      return success();
    InFlightDiagnostic error =
        op->emitOpError("arranges a buffer that is already arranged otherwise");
    error.attachNote(statedBy[buffer]->getLoc()) << "by this " << statedBy[buffer]->getName();
    return error;
  }

  LogicalResult stateTransforms(Operation *op, Value ref, Attribute list) {
    const auto transforms = dyn_cast<ArrayAttr>(list);
    const Value buffer = bufferOf(ref);
    if (!transforms ||
        (spaceOf(ref.getType()) != Space::Shared && spaceOf(ref.getType()) != Space::ClusterShared))
      return op->emitOpError("takes a list of transforms, for a reference in SMEM");
    if (!buffer && isa<CustomPrimitiveOp>(op) && !transforms.empty())
      return op->emitOpError("has transforms for a reference whose buffer is chosen at run time");
    if (!buffer || !ShapedType::isStaticShape(shapeOf(buffer)) || bytesOf(buffer) > kMaxSharedBytes)
      return success();
    Placement placement;
    for (const Attribute transform : transforms) {
      const auto tile = dyn_cast<TileTransformAttr>(transform);
      if (const auto swizzle = dyn_cast<SwizzleTransformAttr>(transform))
        placement.swizzle = swizzle.getBytes().getValue().getZExtValue();
      else if (!tile || std::exchange(placement.isTiled, true))
        return op->emitOpError() << "takes one tile and one swizzle, and not " << transform;
      else if (llvm::Error error =
                   tileBuffer(cast<MemRefType>(ref.getType()), elementsOf(buffer), tile.getTiling())
                       .moveInto(placement.order))
        return op->emitOpError() << "cannot tile " << ref.getType() << ": "
                                 << llvm::toString(std::move(error));
    }
    if (placement.swizzle != 16 && bytesOf(buffer) % placement.swizzle != 0)
      return op->emitOpError() << "cannot swizzle " << bytesOf(buffer) << " bytes in rows of "
                               << placement.swizzle;
    return state(op, buffer, placement);
  }

  LogicalResult stateCells(Operation *op, Value buffer, llvm::Expected<Fragments> fragments) {
    Placement placement;
    llvm::Error error = fragments
                            ? fragments->inTensorMemory(bitsOf(buffer)).moveInto(placement.order)
                            : fragments.takeError();
    if (error)
      return op->emitOpError() << "cannot lay out " << buffer.getType() << ": "
                               << llvm::toString(std::move(error));
    return state(op, buffer, placement);
  }

  LogicalResult readStatements(Operation *op) {
    if (isa<SliceSmemOp, TmemAllocOp, SliceTmemOp>(op) && failed(verifyBuffer(op)))
      return failure();
    if (auto with = dyn_cast<WithTransformsOp>(op))
      return stateTransforms(op, with.getRef(), with.getTransforms());
    if (auto cast = dyn_cast<TmemLayoutCastOp>(op))
      if (const Value buffer = bufferOf(cast.getRef()))
        return stateCells(op, buffer, applyLayout(cast.getNewLayout(), shapeOf(buffer)));
    if (auto primitive = dyn_cast<CustomPrimitiveOp>(op)) {
      const Attribute *next = primitive.getInTransforms().begin();
      for (const Value input : primitive.getInputs())
        if (spaceOf(input.getType()) == Space::Shared &&
            failed(stateTransforms(op, input, *next++)))
          return failure();
    }
    return success();
  }

  static LogicalResult verifyBuffer(Operation *op) {
    const Value buffer = op->getResult(0);
    if (!ShapedType::isStaticShape(shapeOf(buffer)) || bytesOf(buffer) == 0)
      return op->emitOpError() << "cannot make a buffer of type " << buffer.getType();
    if (!isa<SliceSmemOp>(op) && bytesOf(buffer) > kTensorMemoryColumns * kThreads * 4)
      return op->emitOpError() << buffer.getType() << " is larger than a block's tensor memory";
    return success();
  }

  LogicalResult placeFixed(Operation *op) {
    if (auto slice = dyn_cast<SliceSmemOp>(op)) {
      // JAX states a buffer's transforms only on some of its slices.
      for (const Value stated : statedBy.keys())
        if (isSameBuffer(stated, slice))
          placements.try_emplace(slice, placements.lookup(stated));
      placements[slice].address = slice.getOffset();
      const int64_t end = slice.getOffset() + bytesOf(slice);
      highest = std::max(highest, end);
      if (end > kMaxSharedBytes)
        return refuse(op, end);
      if (end > launched.value_or(end))
        return op->emitOpError() << "reaches byte " << end
                                 << " of shared memory, but the launch has " << *launched;
    }
    if (!isa<TmemAllocOp, SliceTmemOp>(op) || placements.contains(op->getResult(0)))
      return success();
    const Value buffer = op->getResult(0);
    const int64_t rows = shapeOf(buffer)[0], columns = shapeOf(buffer)[1];
    const int64_t packing = defaultPacking(buffer);
    if (rows == kThreads / 2 && columns % (2 * packing) == 0)
      return stateCells(op, buffer,
                        tensor_layouts::halves(columns, packing, false).apply({rows, columns}));
    return stateCells(op, buffer,
                      tensor_layouts::rows(packing).apply(
                          {llvm::divideCeilSigned(rows, kThreads) * kThreads, columns}));
  }

  // What is allocated in branches or loops, and kept after them, shows only at run time.
  static LogicalResult countColumns(Block &block, int64_t live) {
    for (Operation &op : block) {
      if (auto allocation = dyn_cast<TmemAllocOp>(op))
        live += allocation.getColumns();
      if (live > kTensorMemoryColumns)
        return op.emitOpError() << "makes the kernel need " << live
                                << " columns of tensor memory, but a block has 512";
      // One that is freed inside a region may be any of them.
      if (containsOp(&op, llvm::IsaPred<TmemDeallocOp>)) {
        auto freed =
            isa<TmemDeallocOp>(op) ? op.getOperand(0).getDefiningOp<TmemAllocOp>() : nullptr;
        live = freed ? live - freed.getColumns() : 0;
      }
      for (Region &region : op.getRegions())
        for (Block &nested : region)
          if (failed(countColumns(nested, live)))
            return failure();
    }
    return success();
  }

  LogicalResult allocate(Operation *op, Value buffer, std::optional<int64_t> alignment,
                         int64_t &top) {
    Placement &placement = placements[buffer];
    placement.address = llvm::alignTo(
        top, std::max({alignment.value_or(1), kCopyAlignment, placement.swizzle * kSwizzleRows}));
    top = placement.address + bytesOf(buffer);
    highest = std::max(highest, top);
    return top > kMaxSharedBytes ? refuse(op, top) : success();
  }

  // A scope gives its memory back, unless another warpgroup may be in the next one meanwhile.
  LogicalResult placeScoped(Block &block, int64_t &top, bool isConditional) {
    for (Operation &op : block) {
      int64_t inner = top;
      if (auto scope = dyn_cast<AllocaScopeOp>(op)) {
        const WalkResult result = scope.walk([&](AllocSmemOp each) {
          return WalkResult(each->getParentOfType<AllocaScopeOp>() == scope
                                ? allocate(each, each, each.getAlignment(), inner)
                                : success());
        });
        if (result.wasInterrupted())
          return failure();
      } else if (auto scoped = dyn_cast<RunScopedOp>(op)) {
        for (const auto [buffer, entry] :
             llvm::zip(scoped.getBody().getArguments(), scoped.getBufferAttrs()))
          if (failed(allocate(&op, buffer, cast<SmemAllocAttr>(entry).getAlignment(), inner)))
            return failure();
      }
      const bool isScope = isa<AllocaScopeOp, RunScopedOp>(op);
      const bool divides =
          isa<WarpMapOp>(op) || (kernel.threads() > kThreads && op.getNumRegions() != 0 &&
                                 !isScope && !isa<LoopLikeOpInterface>(op));
      for (Region &region : op.getRegions())
        for (Block &nested : region)
          if (failed(placeScoped(nested, inner, isConditional || divides)))
            return failure();
      if (!isScope || isConditional)
        top = inner;
    }
    return success();
  }

  const Kernel &kernel;
  // The bytes of shared memory that the launch asks for.
  const std::optional<int64_t> launched;
  DenseMap<Value, Placement> placements;
  llvm::MapVector<Value, Operation *> statedBy;
  int64_t highest = 0;
};

} // namespace

#define GEN_PASS_DEF_PLACEMEMORY
#include "compiler/Dialect/MosaicGPU/Transforms/Passes.h.inc"

struct PlaceMemory : impl::PlaceMemoryBase<PlaceMemory> {
  LogicalResult runOnKernel(const Kernel &kernel) override { return Placer(kernel).run(); }
};

} // namespace tilewire::mosaic
