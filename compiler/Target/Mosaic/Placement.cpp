// Places the buffers of shared and tensor memory. A transform or a layout may be stated on any view
// of a buffer, and holds for the whole of it. A buffer of which nothing is stated stays row-major,
// since only a custom primitive could tell.

#include "compiler/Dialect/MosaicGPU/MosaicGPU.h"
#include "compiler/Target/Mosaic/Kernel.h"

#include "mlir/Interfaces/LoopLikeInterface.h"
#include "mlir/Interfaces/ViewLikeInterface.h"
#include "llvm/ADT/MapVector.h"

#include <numeric>

using namespace mlir;

namespace tilewire::mosaic {
namespace {

// Of one block, on Hopper and Blackwell.
constexpr int64_t kMaxSharedBytes = 227 * 1024;
// What a copy engine needs. A swizzle repeats after eight rows.
constexpr int64_t kLeastAlignment = 128, kSwizzleRows = 8;

MemRefType typeOf(Value ref) { return cast<MemRefType>(ref.getType()); }

// Saturates, since the sizes come from the user.
int64_t bytesOf(Value buffer) {
  uint64_t bits = storageBits(typeOf(buffer).getElementType());
  for (const int64_t size : typeOf(buffer).getShape())
    bits = llvm::SaturatingMultiply<uint64_t>(bits, size);
  return llvm::divideCeil(std::min(bits, uint64_t{1} << 48), 8);
}

// The buffer that `ref` views, or null if that shows only at run time.
Value bufferOf(Value ref) {
  if (const auto argument = dyn_cast<BlockArgument>(ref)) {
    Operation *owner = argument.getOwner()->getParentOp();
    if (isa<WarpMapOp, CustomPrimitiveOp>(owner))
      return bufferOf(owner->getOperand(argument.getArgNumber()));
    return isa<RunScopedOp>(owner) ? ref : nullptr;
  }
  Operation *op = ref.getDefiningOp();
  const StringRef name = op->getName().getStringRef();
  if (isa<SliceSmemOp, AllocSmemOp, TmemAllocOp, SliceTmemOp>(op) || name == "memref.view")
    return ref;
  const bool isView = isa<ViewLikeOpInterface, WithTransformsOp, TmemLayoutCastOp,
                          ReinterpretCastOp, GetClusterRefOp>(op) ||
                      name == "memref.transpose";
  return isView ? bufferOf(op->getOperand(0)) : nullptr;
}

// The view's last dimensions say how long the buffer's rows are, and in which order they lie.
llvm::Expected<IndexMap> tileBuffer(MemRefType view, int64_t elements, ArrayRef<int32_t> tile) {
  SmallVector<int64_t> strides;
  int64_t offset = 0;
  if (std::ssize(tile) > view.getRank() || failed(view.getStridesAndOffset(strides, offset)))
    return llvm::createStringError("the tile has more dimensions than the reference");
  SmallVector<std::pair<int64_t, int64_t>> byStride;
  for (const auto [stride, size] : llvm::zip(ArrayRef(strides).take_back(tile.size()), tile))
    byStride.emplace_back(stride, size);
  llvm::sort(byStride, std::greater());
  SmallVector<int64_t> shape;
  SmallVector<int64_t> sizes;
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
  explicit Placer(Kernel &kernel) : kernel(kernel) {}

  LogicalResult run() {
    const auto forEachOp = [&](auto visit) {
      return !kernel.body->walk([&](Operation *op) { return WalkResult(visit(op)); })
                  .wasInterrupted();
    };
    if (!forEachOp([&](Operation *op) { return readStatements(op); }) ||
        !forEachOp([&](Operation *op) { return placeFixed(op); }))
      return failure();
    if (failed(countColumns(*kernel.body, 0)))
      return failure();
    highest = std::max(highest, kernel.sharedBytes.value_or(0));
    if (highest > kMaxSharedBytes)
      return refuse(kernel.function, highest);
    int64_t top = highest;
    if (failed(placeScoped(*kernel.body, top, false)))
      return failure();
    kernel.sharedBytes = highest;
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
    const auto [entry, isNew] = kernel.placements.try_emplace(buffer, placement);
    if (isNew)
      statedBy[buffer] = op;
    if (entry->second.order == placement.order && entry->second.swizzle == placement.swizzle)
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
    if (!buffer || !typeOf(buffer).hasStaticShape() || bytesOf(buffer) > kMaxSharedBytes)
      return success();
    Placement placement;
    for (const Attribute transform : transforms) {
      const auto tile = dyn_cast<TileTransformAttr>(transform);
      if (const auto swizzle = dyn_cast<SwizzleTransformAttr>(transform))
        placement.swizzle = swizzle.getBytes().getValue().getZExtValue();
      else if (!tile || std::exchange(placement.isTiled, true))
        return op->emitOpError() << "takes one tile and one swizzle, and not " << transform;
      else if (llvm::Error error =
                   tileBuffer(typeOf(ref), typeOf(buffer).getNumElements(), tile.getTiling())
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
    const int64_t bits = storageBits(typeOf(buffer).getElementType());
    Placement placement;
    llvm::Error error = fragments ? fragments->inTensorMemory(bits).moveInto(placement.order)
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
        return stateCells(op, buffer, applyLayout(cast.getNewLayout(), typeOf(buffer).getShape()));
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
    if (!typeOf(buffer).hasStaticShape() || bytesOf(buffer) == 0)
      return op->emitOpError() << "cannot make a buffer of type " << buffer.getType();
    if (!isa<SliceSmemOp>(op) && bytesOf(buffer) > kTensorMemoryColumns * kThreads * 4)
      return op->emitOpError() << buffer.getType() << " is larger than a block's tensor memory";
    return success();
  }

  // JAX slices one buffer again wherever it is used, and states its transforms only on some slices.
  void shareWithTwin(SliceSmemOp slice) {
    for (const auto &[buffer, statement] : statedBy) {
      auto twin = buffer.getDefiningOp<SliceSmemOp>();
      if (twin && twin.getOffset() == slice.getOffset() &&
          twin.getAliasId() == slice.getAliasId() && bytesOf(twin) == bytesOf(slice) &&
          twin.getType().getElementType() == slice.getType().getElementType()) {
        kernel.placements.try_emplace(slice, kernel.placements.lookup(buffer));
        return;
      }
    }
  }

  LogicalResult placeFixed(Operation *op) {
    if (auto slice = dyn_cast<SliceSmemOp>(op)) {
      shareWithTwin(slice);
      kernel.placements[slice].address = slice.getOffset();
      const int64_t end = slice.getOffset() + bytesOf(slice);
      highest = std::max(highest, end);
      if (end > kMaxSharedBytes)
        return refuse(op, end);
      if (end > kernel.sharedBytes.value_or(end))
        return op->emitOpError() << "reaches byte " << end
                                 << " of shared memory, but the launch has " << *kernel.sharedBytes;
    }
    if (!isa<TmemAllocOp, SliceTmemOp>(op) || kernel.placements.contains(op->getResult(0)))
      return success();
    // A slice is packed if it can be, so that it never overlaps more than was meant.
    const MemRefType type = typeOf(op->getResult(0));
    const int64_t most = std::max<int64_t>(32 / storageBits(type.getElementType()), 1);
    auto allocation = dyn_cast<TmemAllocOp>(op);
    const int64_t packing =
        allocation ? allocation.getPacking() : std::gcd(most, type.getDimSize(1));
    return stateCells(
        op, op->getResult(0),
        TiledLayout::forTensorMemory(type.getDimSize(0), type.getDimSize(1), packing));
  }

  // What is allocated in branches or loops, and kept after them, shows only at run time.
  static LogicalResult countColumns(Block &block, int64_t live) {
    const auto columnsOf = [](TmemAllocOp allocation) -> int64_t {
      const int64_t cells = allocation.getType().getDimSize(1) / allocation.getPacking();
      return llvm::PowerOf2Ceil(std::max(cells, kLanes));
    };
    for (Operation &op : block) {
      if (auto allocation = dyn_cast<TmemAllocOp>(op))
        live += columnsOf(allocation);
      if (live > kTensorMemoryColumns)
        return op.emitOpError() << "makes the kernel need " << live
                                << " columns of tensor memory, but a block has 512";
      // One that is freed inside a region may be any of them.
      if (op.walk([](TmemDeallocOp) { return WalkResult::interrupt(); }).wasInterrupted()) {
        auto freed =
            isa<TmemDeallocOp>(op) ? op.getOperand(0).getDefiningOp<TmemAllocOp>() : nullptr;
        live = freed ? live - columnsOf(freed) : 0;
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
    Placement &placement = kernel.placements[buffer];
    placement.address = llvm::alignTo(
        top, std::max({alignment.value_or(1), kLeastAlignment, placement.swizzle * kSwizzleRows}));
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

  Kernel &kernel;
  llvm::MapVector<Value, Operation *> statedBy;
  int64_t highest = 0;
};

} // namespace

LogicalResult placeMemory(Kernel &kernel) { return Placer(kernel).run(); }

} // namespace tilewire::mosaic
