#include "compiler/Dialect/MosaicGPU/Analysis/Names.h"

#include "compiler/Dialect/MosaicGPU/Analysis/View.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "llvm/ADT/StringExtras.h"

using namespace mlir;

namespace tilewire::mosaic {
namespace {

std::string nameOfThreadLayout(Value vector) {
  const auto upright = [](int64_t rows) {
    return TiledLayout{{{rows, 8}, {rows / kWarps, 8}, {8, 8}, {2}}, {-7}, {-3, -2}, -1};
  };
  const auto transposed = [](int64_t rows) {
    return TiledLayout{
        {{rows, 8}, {rows / kWarps, 8}, {8, 8}, {2, 2}, {2, 1}}, {-10}, {-6, -3, -5}, -2};
  };
  const auto named = std::to_array<std::pair<StringRef, TiledLayout>>({
      {"WGMMA", upright(64)},
      {"WGMMA_ROW", {{{64}, {16}, {8}, {1}}, {-4}, {-2, 4}, -1}},
      {"WGMMA_TRANSPOSED", transposed(64)},
      {"TCGEN05", upright(128)},
      {"TCGEN05_TRANSPOSED", transposed(128)},
      {"TCGEN05_TMEM_NATIVE", tensor_layouts::rows(2)},
  });
  const ThreadLayout layout = layoutOf(vector);
  for (const auto &[name, tiled] : named)
    if (const auto fragments = llvm::expectedToOptional(tiled.apply(shapeOf(vector)));
        fragments && ThreadLayout::of(*fragments) == layout)
      return name.str();
  return layout.describe(shapeOf(vector));
}

std::string nameOfTensorLayout(Value ref) {
  const TensorLayout layout = tensorLayoutOf(ref);
  const int64_t packing = layout.fragments.vector.size();
  if (llvm::expectedToOptional(TensorLayout::of(tensor_layouts::rows(packing).apply(layout.shape),
                                                layout.shape, layout.bits)) == layout)
    return "TMEM_DEFAULT(packing=" + std::to_string(packing) + ")";
  return layout.describe();
}

// A placement does not keep the tile's sizes, so they come from whichever view states them.
ArrayRef<int32_t> statedTileOf(Value buffer) {
  ArrayRef<int32_t> sizes;
  const auto read = [&](Value ref, Attribute transforms) {
    if (const Value other = View::of(ref).buffer; other && isSameBuffer(other, buffer))
      for (const Attribute transform : cast<ArrayAttr>(transforms))
        if (const auto tile = dyn_cast<TileTransformAttr>(transform))
          sizes = tile.getTiling();
  };
  buffer.getParentRegion()->getParentOfType<func::FuncOp>().walk([&](Operation *op) {
    if (auto with = dyn_cast<WithTransformsOp>(op))
      read(with.getRef(), with.getTransforms());
    if (auto primitive = dyn_cast<CustomPrimitiveOp>(op)) {
      const Attribute *next = primitive.getInTransforms().begin();
      for (const Value input : primitive.getInputs())
        if (spaceOf(input.getType()) == Space::Shared)
          read(input, *next++);
    }
  });
  return sizes;
}

std::string nameOfTransforms(Value ref) {
  const View view = View::of(ref);
  const int64_t swizzle = view.placement.swizzle;
  SmallVector<int64_t> tile(view.buffer ? statedTileOf(view.buffer) : ArrayRef<int32_t>());
  // The compiler's own tiles are 8 rows, each as long as the swizzle.
  if (tile.empty() && !view.placement.order.digits.empty())
    tile = {8, 8 * swizzle / bitsOf(ref)};
  SmallVector<std::string> names;
  if (!tile.empty())
    names.push_back(
        "TilingTransform(tiling=(" +
        llvm::join(llvm::map_range(tile, [](int64_t size) { return std::to_string(size); }), ", ") +
        (tile.size() == 1 ? ",))" : "))"));
  if (swizzle != 16)
    names.push_back("SwizzleTransform(swizzle=" + std::to_string(swizzle) + ")");
  return "(" + llvm::join(names, ", ") + ")";
}

} // namespace

std::string nameOfArrangement(Value value) {
  if (isa<VectorType>(value.getType()))
    return isSpread(value) ? nameOfThreadLayout(value) : "splat";
  return isInTensorMemory(value) ? nameOfTensorLayout(value) : nameOfTransforms(value);
}

} // namespace tilewire::mosaic
