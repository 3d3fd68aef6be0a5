// Two passes choose the tiling and swizzle of the buffers of which the kernel says nothing. The
// first gives what the tensor cores need. The second runs once vectors have layouts and buffers
// have addresses, and spreads the accesses of the other buffers over the banks.

#include "compiler/Dialect/MosaicGPU/Analysis/Plans.h"
#include "compiler/Dialect/MosaicGPU/Transforms/Passes.h"

#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "llvm/ADT/MapVector.h"

using namespace mlir;

namespace tilewire::mosaic {
namespace {

constexpr int64_t kTileRows = 8;

struct BufferUse {
  OpOperand *operand;
  View view;
};

bool allows(const BufferUse &use) {
  Operation *op = use.operand->getOwner();
  if (readsTiles(op))
    return !llvm::errorToBool(planOperand(*use.operand, use.view).takeError());
  if (auto windows = dyn_cast<AsyncLoadIm2colOp>(op))
    return !llvm::errorToBool(planWindows(View::of(windows.getSource()), use.view).takeError());
  if (isa<AsyncStoreOp>(op) || (isa<AsyncLoadOp>(op) && cast<AsyncLoadOp>(op).getBarrier()))
    return !llvm::errorToBool(planCopy(Slice::of(op), use.view).takeError());
  if (isa<AsyncLoadOp, VectorLoadOp, VectorStoreOp>(op))
    return use.view.isSeparable();
  // Whoever takes a pointer, or a reference that is chosen at run time, expects row-major order.
  return !isa<UnrealizedConversionCastOp, OptimizationBarrierOp>(op) &&
         !op->hasTrait<OpTrait::Elementwise>() && !isa<scf::SCFDialect>(op->getDialect());
}

template <typename... Ops>
bool isUsedBy(ArrayRef<BufferUse> uses) {
  return llvm::any_of(uses,
                      [](const BufferUse &use) { return isa<Ops...>(use.operand->getOwner()); });
}

// Whether only these operations use its elements.
template <typename... Ops>
bool isUsedOnlyBy(ArrayRef<BufferUse> uses) {
  return llvm::all_of(uses, [](const BufferUse &use) {
    return keepsStart(use.operand->getOwner()) ||
           isa<memref::SubViewOp, PrintLayoutOp, Ops...>(use.operand->getOwner());
  });
}

bool isStated(ArrayRef<BufferUse> uses) {
  return isUsedBy<WithTransformsOp, CustomPrimitiveOp>(uses);
}

// A kernel that writes through one slice and reads through another relies on row-major order.
bool isSelfContained(ArrayRef<BufferUse> uses) {
  return uses[0].view.packing == 1 && isUsedBy<VectorStoreOp, AsyncLoadOp>(uses) &&
         isUsedBy<VectorLoadOp, AsyncStoreOp>(uses) &&
         isUsedOnlyBy<VectorStoreOp, AsyncLoadOp, VectorLoadOp, AsyncStoreOp, memref::LoadOp,
                      memref::StoreOp>(uses);
}

bool isOnlyRead(ArrayRef<BufferUse> uses) {
  return !isUsedOnlyBy<>(uses) && isUsedOnlyBy<WgmmaOp, Tcgen05MmaOp, AsyncStoreSmemToTmemOp,
                                               VectorLoadOp, AsyncStoreOp, memref::LoadOp>(uses);
}

// Tiles of 8 rows, each as long as the swizzle. Null if the buffer is not whole ones.
std::optional<IndexMap> tiledOrder(MemRefType type, int64_t swizzle) {
  const int64_t columns = type.getShape().back();
  const std::optional<IndexMap> tiled = llvm::expectedToOptional(
      IndexMap::rowMajor({type.getNumElements() / columns, columns})
          .tile({kTileRows, 8 * swizzle / storageBits(type.getElementType())}));
  return tiled ? std::optional(tiled->inverse()) : std::nullopt;
}

bool tryPlacement(MutableArrayRef<BufferUse> uses, const IndexMap &order, int64_t swizzle) {
  for (BufferUse &use : uses) {
    use.view.placement.order = order;
    use.view.placement.swizzle = swizzle;
  }
  return llvm::all_of(uses, [&](const BufferUse &use) { return allows(use); });
}

// Returns whether it has tiled the buffer.
bool chooseTransforms(Value buffer, MutableArrayRef<BufferUse> uses) {
  const auto type = cast<MemRefType>(buffer.getType());
  const auto product =
      llvm::find_if(uses, [](const BufferUse &use) { return readsTiles(use.operand->getOwner()); });
  if (isStated(uses) || product == uses.end() || type.getRank() < 2 ||
      !type.getLayout().isIdentity())
    return false;
  for (const int64_t swizzle : {128, 64, 32, 16}) {
    const int64_t width = 8 * swizzle / storageBits(type.getElementType());
    const std::optional<IndexMap> order = tiledOrder(type, swizzle);
    if (!order || !tryPlacement(uses, *order, swizzle))
      continue;
    OpBuilder builder(type.getContext());
    builder.setInsertionPointAfterValue(buffer);
    const auto tile = builder.getDenseI32ArrayAttr({kTileRows, static_cast<int32_t>(width)});
    WithTransformsOp::create(builder, product->operand->getOwner()->getLoc(), type, buffer,
                             builder.getArrayAttr({builder.getAttr<TileTransformAttr>(tile),
                                                   builder.getAttr<SwizzleTransformAttr>(
                                                       builder.getI32IntegerAttr(swizzle))}));
    return true;
  }
  return false;
}

// How many lanes of a warp wait for one bank, when each moves its first element. Null if the access
// would need an address for each element.
std::optional<int64_t> worstConflict(const View &view, const ThreadLayout &layout) {
  if (!view.isLinearIn(layout))
    return std::nullopt;
  // Eight lanes that each move 16 bytes go at once, as do all that move less.
  const int64_t own = layout.strides[0] * view.elementBytes;
  const int64_t lanes = own >= 16 && view.axes.size() / kThreads * view.elementBytes >= 16 &&
                                layout.held(view.axes.size())[1] == 1
                            ? 8
                            : kLanes;
  std::array<llvm::SmallDenseSet<int64_t>, kLanes> banks;
  size_t worst = 0;
  for (int64_t lane = 0; lane < lanes; ++lane) {
    const int64_t bytes = view.bytesTo(evaluate(view.axes, layout.firstOf(lane)));
    const int64_t word = (bytes ^ (bytes >> 3 & (view.placement.swizzle - 16))) / 4;
    banks[word % kLanes].insert(word);
    worst = std::max<size_t>(worst, banks[word % kLanes].size());
  }
  return worst;
}

std::optional<int64_t> sumOfConflicts(ArrayRef<BufferUse> uses) {
  int64_t sum = 0;
  for (const BufferUse &use : uses) {
    Operation *op = use.operand->getOwner();
    if (!isa<VectorLoadOp, VectorStoreOp>(op))
      continue;
    const Value tile = isa<VectorLoadOp>(op) ? op->getResult(0) : op->getOperand(0);
    const std::optional<int64_t> worst = worstConflict(use.view, layoutOf(tile));
    if (!worst)
      return std::nullopt;
    sum += *worst;
  }
  return sum;
}

bool overlap(ArrayRef<BufferUse> first, ArrayRef<BufferUse> second) {
  auto endOf = [](const View &view) {
    return view.placement.address + elementsOf(view.buffer) * view.elementBytes / view.packing;
  };
  return first[0].view.placement.address < endOf(second[0].view) &&
         second[0].view.placement.address < endOf(first[0].view);
}

void spreadOverBanks(Value buffer, MutableArrayRef<BufferUse> uses) {
  const auto type = cast<MemRefType>(buffer.getType());
  const int64_t address = uses[0].view.placement.address;
  if (isStated(uses) || type.getRank() < 2 || !type.getLayout().isIdentity())
    return;
  std::optional<int64_t> least = sumOfConflicts(uses);
  for (const int64_t swizzle : {128, 64, 32}) {
    if (!least || address % (kTileRows * swizzle) != 0 ||
        type.getShape().back() * uses[0].view.elementBytes % swizzle != 0)
      continue;
    // Without tiles, a view can start at any row.
    for (const IndexMap &order : {IndexMap(), tiledOrder(type, swizzle).value_or(IndexMap())}) {
      const std::optional<int64_t> sum =
          tryPlacement(uses, order, swizzle) ? sumOfConflicts(uses) : std::nullopt;
      if (!sum || *sum >= *least)
        continue;
      least = sum;
      for (const BufferUse &use : uses)
        use.view.placement.assignTo(use.view.buffer);
    }
  }
}

llvm::MapVector<Value, std::vector<BufferUse>> usesOfBuffers(const Kernel &kernel) {
  llvm::MapVector<Value, std::vector<BufferUse>> buffers;
  kernel.body->walk([&](Operation *op) {
    for (OpOperand &operand : op->getOpOperands()) {
      const Space space = spaceOf(operand.get().getType());
      if (space != Space::Shared && space != Space::ClusterShared)
        continue;
      const View view = View::of(operand.get());
      if (!view.buffer)
        continue;
      const auto twin = llvm::find_if(
          buffers, [&](const auto &entry) { return isSameBuffer(entry.first, view.buffer); });
      buffers[twin == buffers.end() ? view.buffer : twin->first].push_back({&operand, view});
    }
  });
  return buffers;
}

} // namespace

#define GEN_PASS_DEF_AVOIDBANKCONFLICTS
#define GEN_PASS_DEF_INFERTRANSFORMS
#include "compiler/Dialect/MosaicGPU/Transforms/Passes.h.inc"

struct InferTransforms : impl::InferTransformsBase<InferTransforms> {
  LogicalResult runOnKernel(const Kernel &kernel) override {
    auto buffers = usesOfBuffers(kernel);
    for (auto &[buffer, uses] : buffers) {
      if (!chooseTransforms(buffer, uses) || !buffer.getDefiningOp<SliceSmemOp>())
        continue;
      // A slice that is never written must get its contents through one that overlaps it.
      for (const auto &[other, others] : buffers) {
        if (!other.getDefiningOp<SliceSmemOp>() || !overlap(uses, others) || isStated(others) ||
            isOnlyRead(uses) == isOnlyRead(others))
          continue;
        InFlightDiagnostic error = ownerOf(buffer)->emitOpError(
            "must be tiled for the tensor cores, and so cannot share its contents with another "
            "slice. Make both views of one slice.");
        error.attachNote(other.getLoc()) << "this slice overlaps it";
        return error;
      }
    }
    return success();
  }
};

struct AvoidBankConflicts : impl::AvoidBankConflictsBase<AvoidBankConflicts> {
  LogicalResult runOnKernel(const Kernel &kernel) override {
    auto buffers = usesOfBuffers(kernel);
    for (auto &[buffer, uses] : buffers) {
      const bool needsRowMajor = llvm::any_of(llvm::make_second_range(buffers), [&](auto &others) {
        return overlap(uses, others) && !isStated(others) && !isSelfContained(others);
      });
      if (!needsRowMajor)
        spreadOverBanks(buffer, uses);
    }
    return success();
  }
};

} // namespace tilewire::mosaic
