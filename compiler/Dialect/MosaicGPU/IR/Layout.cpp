#include "compiler/Dialect/MosaicGPU/IR/Layout.h"

#include "llvm/Support/MathExtras.h"

#include <algorithm>

using llvm::ArrayRef;
using llvm::createStringError;
using llvm::Expected;
using llvm::Twine;

namespace tilewire::mosaic {
namespace {

IndexMap join(std::initializer_list<IndexMap> maps) {
  IndexMap joined;
  for (const IndexMap &map : maps)
    llvm::append_range(joined.digits, map.digits);
  return joined;
}

} // namespace

IndexMap IndexMap::rowMajor(ArrayRef<int64_t> shape) {
  IndexMap map{std::vector<Digit>(shape.size())};
  int64_t stride = 1;
  for (size_t index = shape.size(); index-- != 0; stride *= shape[index])
    map.digits[index] = {shape[index], stride};
  return map;
}

IndexMap IndexMap::fromList(ArrayRef<int64_t> numbers) {
  IndexMap map;
  for (; !numbers.empty(); numbers = numbers.drop_front(2))
    map.digits.push_back({numbers[0], numbers[1]});
  return map;
}

std::vector<int64_t> IndexMap::toList() const {
  std::vector<int64_t> numbers;
  for (const Digit &digit : digits)
    numbers.insert(numbers.end(), {digit.size, digit.stride});
  return numbers;
}

int64_t IndexMap::size() const {
  int64_t product = 1;
  for (const Digit &digit : digits)
    product *= digit.size;
  return product;
}

Expected<IndexMap> IndexMap::tile(ArrayRef<int64_t> sizes) const {
  if (sizes.size() > digits.size())
    return createStringError("a tile of rank " + Twine(sizes.size()) + " cannot split " +
                             Twine(digits.size()) + " dimensions");
  IndexMap tiled = *this;
  size_t index = digits.size() - sizes.size();
  for (const int64_t size : sizes) {
    const Digit whole = digits[index];
    if (size <= 0 || whole.size % size != 0)
      return createStringError("a tile of " + Twine(size) + " does not divide a dimension of " +
                               Twine(whole.size));
    tiled.digits[index++] = {whole.size / size, whole.stride * size};
    tiled.digits.push_back({size, whole.stride});
  }
  return tiled;
}

IndexMap IndexMap::inverse() const {
  std::vector<std::pair<int64_t, Digit>> byStride;
  int64_t weight = 1;
  for (const Digit &digit : llvm::reverse(digits)) {
    if (digit.stride != 0)
      byStride.push_back({digit.stride, {digit.size, weight}});
    weight *= digit.size;
  }
  std::ranges::sort(byStride, std::greater(), &std::pair<int64_t, Digit>::first);
  IndexMap inverted;
  for (const auto &[stride, digit] : byStride)
    inverted.digits.push_back(digit);
  return inverted.simplified();
}

IndexMap IndexMap::simplified() const {
  IndexMap simple;
  for (const Digit &digit : digits) {
    if (digit.size == 1)
      continue;
    if (!simple.digits.empty() && simple.digits.back().stride == digit.size * digit.stride)
      simple.digits.back() = {simple.digits.back().size * digit.size, digit.stride};
    else
      simple.digits.push_back(digit);
  }
  return simple;
}

Fragments Fragments::splat() { return {{{{kThreads, 0}}}, {}, {}}; }

Expected<Fragments> Fragments::strided(ArrayRef<int64_t> shape, int64_t vectorSize) {
  const int64_t elements = IndexMap::rowMajor(shape).size();
  const int64_t round = kThreads * vectorSize;
  if (vectorSize <= 0 || elements % round != 0)
    return createStringError(Twine(elements) + " elements cannot be dealt to 128 threads, " +
                             Twine(vectorSize) + " at a time");
  return Fragments{{{{kThreads, vectorSize}}}, {{{elements / round, round}}}, {{{vectorSize, 1}}}};
}

IndexMap Fragments::byThread() const { return join({thread, registers, vector}).simplified(); }

Expected<IndexMap> Fragments::inTensorMemory(int64_t bits) const {
  const int64_t used = vector.size() * bits;
  if (32 % used != 0)
    return createStringError(Twine(vector.size()) + " elements of " + Twine(bits) +
                             " bits do not share a 32-bit cell");
  return join({registers, thread, {{{32 / used, 0}}}, vector}).inverse();
}

Expected<Fragments> TiledLayout::apply(ArrayRef<int64_t> shape) const {
  IndexMap tiled = IndexMap::rowMajor(shape);
  for (const std::vector<int64_t> &sizes : tiling)
    if (llvm::Error error = tiled.tile(sizes).moveInto(tiled))
      return error;

  const int64_t rank = std::ssize(tiled.digits);
  std::vector<bool> isTaken(rank);
  bool isValid = vectorDim < 0;
  const auto take = [&](ArrayRef<int64_t> dims) {
    IndexMap taken;
    for (const int64_t dim : dims) {
      if (dim > 0) {
        taken.digits.push_back({dim, 0});
      } else if (dim == 0 || rank + dim < std::ssize(shape) || isTaken[rank + dim]) {
        isValid = false;
      } else {
        isTaken[rank + dim] = true;
        taken.digits.push_back(tiled.digits[rank + dim]);
      }
    }
    return taken;
  };
  const IndexMap warps = take(warpDims);
  const IndexMap lanes = take(laneDims);
  Fragments fragments{join({warps, lanes}), {}, take(vectorDim)};
  if (!isValid)
    return createStringError("its dimensions must be distinct, negative and inside the first tile");
  if (warps.size() != kWarps || lanes.size() != kLanes)
    return createStringError("it spans " + Twine(warps.size()) + " warps of " +
                             Twine(lanes.size()) + " lanes, not 4 of 32");
  for (int64_t dim = 0; dim < rank; ++dim)
    if (!isTaken[dim])
      fragments.registers.digits.push_back(tiled.digits[dim]);
  return fragments;
}

} // namespace tilewire::mosaic
