// Chooses the tiling and swizzle of the buffers that tensor cores read.

#include "compiler/Dialect/MosaicGPU/MosaicGPU.h"
#include "compiler/Target/MosaicPTX/Plans.h"

#include "llvm/ADT/MapVector.h"

using namespace mlir;

namespace tilewire::mosaic::ptx {
namespace {

constexpr int64_t kTileRows = 8;

struct BufferUse {
  OpOperand *operand;
  View view;
};

// JAX slices one buffer again wherever it is used.
bool areTwins(Value first, Value second) {
  auto a = first.getDefiningOp<SliceSmemOp>();
  auto b = second.getDefiningOp<SliceSmemOp>();
  return first == second ||
         (a && b && a.getOffset() == b.getOffset() && a.getAliasId() == b.getAliasId() &&
          a.getType().getNumElements() == b.getType().getNumElements() &&
          a.getType().getElementType() == b.getType().getElementType());
}

bool allows(const BufferUse &use, const Kernel &kernel) {
  Operation *op = use.operand->getOwner();
  if (auto product = dyn_cast<WgmmaOp>(op)) {
    const bool isLeft = use.operand == &product.getAMutable();
    return !llvm::errorToBool(
        planOperand(use.view, isLeft ? 1 : 0, isLeft ? 64 : product.getType().getDimSize(1))
            .takeError());
  }
  if (auto windows = dyn_cast<AsyncLoadIm2colOp>(op))
    return !llvm::errorToBool(
        planWindows(View::of(windows.getSource(), kernel), use.view).takeError());
  if (isa<AsyncStoreOp>(op) || (isa<AsyncLoadOp>(op) && cast<AsyncLoadOp>(op).getBarrier()))
    return !llvm::errorToBool(planCopy(Slice::of(op, kernel), use.view).takeError());
  if (isa<AsyncLoadOp, VectorLoadOp, VectorStoreOp>(op))
    return use.view.isSeparable();
  // Whoever takes a pointer expects row-major order.
  return !isa<UnrealizedConversionCastOp>(op);
}

void chooseTransforms(Value buffer, MutableArrayRef<BufferUse> uses, const Kernel &kernel) {
  const auto type = cast<MemRefType>(buffer.getType());
  const auto product = llvm::find_if(
      uses, [](const BufferUse &use) { return isa<WgmmaOp>(use.operand->getOwner()); });
  const bool isStated = llvm::any_of(uses, [](const BufferUse &use) {
    return isa<WithTransformsOp, CustomPrimitiveOp>(use.operand->getOwner());
  });
  if (isStated || product == uses.end() || type.getRank() < 2 || !type.getLayout().isIdentity())
    return;
  const int64_t columns = type.getShape().back();
  for (const int64_t swizzle : {128, 64, 32}) {
    const int64_t width = swizzle / product->view.elementBytes;
    llvm::Expected<IndexMap> tiled =
        IndexMap::rowMajor({type.getNumElements() / columns, columns}).tile({kTileRows, width});
    if (llvm::errorToBool(tiled.takeError()))
      continue;
    for (BufferUse &use : uses) {
      use.view.placement.order = tiled->inverse();
      use.view.placement.swizzle = swizzle;
    }
    if (!llvm::all_of(uses, [&](const BufferUse &use) { return allows(use, kernel); }))
      continue;
    OpBuilder builder(type.getContext());
    builder.setInsertionPointAfterValue(buffer);
    const auto tile = builder.getDenseI32ArrayAttr({kTileRows, static_cast<int32_t>(width)});
    WithTransformsOp::create(builder, product->operand->getOwner()->getLoc(), type, buffer,
                             builder.getArrayAttr({builder.getAttr<TileTransformAttr>(tile),
                                                   builder.getAttr<SwizzleTransformAttr>(
                                                       builder.getI32IntegerAttr(swizzle))}));
    return;
  }
}

} // namespace

void inferTransforms(Kernel &kernel) {
  llvm::MapVector<Value, std::vector<BufferUse>> buffers;
  kernel.body->walk([&](Operation *op) {
    for (OpOperand &operand : op->getOpOperands()) {
      const Space space = spaceOf(operand.get().getType());
      if (space != Space::Shared && space != Space::ClusterShared)
        continue;
      const View view = View::of(operand.get(), kernel);
      if (!view.buffer)
        continue;
      const auto twin = llvm::find_if(
          buffers, [&](const auto &entry) { return areTwins(entry.first, view.buffer); });
      buffers[twin == buffers.end() ? view.buffer : twin->first].push_back({&operand, view});
    }
  });
  for (auto &[buffer, uses] : buffers)
    chooseTransforms(buffer, uses, kernel);
}

} // namespace tilewire::mosaic::ptx
