#include "compiler/Dialect/MosaicGPU/IR/Layout.h"

#include "llvm/ADT/StringExtras.h"

#include <algorithm>

namespace tilewire::mosaic {
namespace {

std::vector<int64_t> ascendingStrides(const ThreadLayout &layout) {
  std::vector<int64_t> strides(layout.strides.begin(), layout.strides.end());
  std::erase(strides, 0);
  llvm::sort(strides);
  return strides;
}

// Every stride that halves what is left of a dimension, from the innermost outwards.
std::vector<int64_t> halvingStrides(llvm::ArrayRef<Digit> dimensions) {
  std::vector<int64_t> strides;
  for (const Digit &dimension : llvm::reverse(dimensions))
    for (int64_t step = 1; dimension.size % (2 * step) == 0; step *= 2)
      strides.push_back(step * dimension.stride);
  return strides;
}

} // namespace

int64_t evaluate(const IndexMap &map, int64_t index) {
  if (map.digits.empty())
    return 0;
  int64_t sum = 0;
  for (const Digit &digit : llvm::reverse(llvm::drop_begin(map.digits))) {
    sum += index % digit.size * digit.stride;
    index /= digit.size;
  }
  return sum + index * map.digits.front().stride;
}

ThreadLayout ThreadLayout::of(const Fragments &fragments) {
  ThreadLayout layout;
  for (int bit = 0; bit < kThreadBits; ++bit)
    layout.strides[bit] = evaluate(fragments.thread, 1 << bit);
  return layout;
}

ThreadLayout ThreadLayout::coalesced(llvm::ArrayRef<int64_t> shape, int64_t elementBytes) {
  const std::vector<int64_t> strides = halvingStrides(IndexMap::rowMajor(shape).digits);
  size_t next = 0;
  while (strides.size() - next > kThreadBits &&
         strides[next] * std::max<int64_t>(elementBytes, 1) < 16)
    ++next;
  ThreadLayout layout;
  for (int64_t &stride : layout.strides)
    stride = next < strides.size() ? strides[next++] : 0;
  return layout;
}

ThreadLayout ThreadLayout::matrixRows(int64_t columns, int64_t run) {
  return {{run, 2 * run, columns, 2 * columns, 4 * columns, 16 * columns, 32 * columns}};
}

ThreadLayout ThreadLayout::matrixColumns(int64_t columns, int64_t run) {
  return {{run * columns, 2 * run * columns, 1, 2, 4, 0, 0}};
}

bool ThreadLayout::fits(int64_t elements) const {
  int64_t span = 1;
  for (const int64_t stride : ascendingStrides(*this)) {
    if (stride < span || stride % span != 0)
      return false;
    span = 2 * stride;
  }
  return elements % span == 0;
}

std::vector<int64_t> ThreadLayout::held(int64_t elements) const {
  std::vector<int64_t> limits = ascendingStrides(*this);
  limits.push_back(elements);
  std::vector<int64_t> positions{0};
  int64_t span = 1;
  for (const int64_t limit : limits) {
    const size_t count = positions.size();
    for (int64_t start = span; start < limit; start += span)
      for (size_t index = 0; index < count; ++index)
        positions.push_back(start + positions[index]);
    span = 2 * limit;
  }
  return positions;
}

int64_t ThreadLayout::firstOf(int64_t thread) const {
  int64_t position = 0;
  for (int bit = 0; bit < kThreadBits; ++bit)
    position += (thread >> bit & 1) * strides[bit];
  return position;
}

std::string ThreadLayout::describe(llvm::ArrayRef<int64_t> shape) const {
  std::string text = "<lanes";
  for (int bit = 0; bit < kThreadBits; ++bit) {
    std::vector<std::string> steps;
    for (const Digit &dimension : IndexMap::rowMajor(shape).digits)
      steps.push_back(std::to_string(strides[bit] / dimension.stride % dimension.size));
    text += (bit == kLaneBits ? "; warps (" : " (") + llvm::join(steps, ",") + ")";
  }
  return text + ">";
}

bool isFree(const Selection &selection, const ThreadLayout &view, const ThreadLayout &base,
            int64_t baseElements) {
  if (!view.fits(selection.axes.size()) || !base.fits(baseElements))
    return false;
  const std::vector<int64_t> available = base.held(baseElements);
  const std::vector<int64_t> wanted = view.held(selection.axes.size());
  for (int64_t thread = 0; thread < kThreads; ++thread) {
    const int64_t inView = view.firstOf(thread);
    const int64_t inBase = base.firstOf(thread);
    for (const int64_t position : wanted) {
      const int64_t source = selection.of(position);
      if (thread == 0 ? !std::ranges::binary_search(available, source)
                      : selection.of(inView + position) != inBase + source)
        return false;
    }
  }
  return true;
}

std::optional<ThreadLayout> layoutOfBase(const Selection &selection, const ThreadLayout &view,
                                         int64_t baseElements) {
  ThreadLayout base = view;
  for (int64_t &stride : base.strides)
    stride = evaluate(selection.axes, stride);
  return isFree(selection, view, base, baseElements) ? std::optional(base) : std::nullopt;
}

std::optional<ThreadLayout> layoutOfView(const Selection &selection, const ThreadLayout &base,
                                         int64_t baseElements) {
  llvm::SmallVector<int64_t> shape;
  for (const Digit &axis : selection.axes.digits)
    shape.push_back(axis.size);
  const IndexMap rowMajor = IndexMap::rowMajor(shape);
  ThreadLayout view;
  std::vector<Digit> repeating;
  for (const auto [axis, dimension] : llvm::zip(selection.axes.digits, rowMajor.digits)) {
    if (axis.stride == 0) {
      repeating.push_back(dimension);
      continue;
    }
    for (const auto [inBase, inView] : llvm::zip(base.strides, view.strides))
      if (inBase != 0 && inBase % axis.stride == 0 && inBase / axis.stride < axis.size)
        inView = inBase / axis.stride * dimension.stride;
  }
  // Threads that held copies can share out the dimensions along which the view repeats.
  std::vector<int64_t> spare = halvingStrides(repeating);
  const auto copies = static_cast<size_t>(llvm::count(base.strides, 0));
  size_t next = spare.size() > copies ? 1 : 0;
  for (const auto [inBase, inView] : llvm::zip(base.strides, view.strides))
    if (inBase == 0 && next < spare.size())
      inView = spare[next++];
  return isFree(selection, view, base, baseElements) ? std::optional(view) : std::nullopt;
}

} // namespace tilewire::mosaic
