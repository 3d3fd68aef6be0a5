// The algebra of layouts. Registers, shared memory and tensor memory all place an array by cutting
// its indices into digits and putting those in another order, so one kind of map describes them.

#ifndef TILEWIRE_COMPILER_DIALECT_MOSAICGPU_IR_LAYOUT_H
#define TILEWIRE_COMPILER_DIALECT_MOSAICGPU_IR_LAYOUT_H

#include "llvm/ADT/ArrayRef.h"
#include "llvm/Support/Error.h"

#include <vector>

namespace tilewire::mosaic {

inline constexpr int64_t kLanes = 32, kWarps = 4, kThreads = kLanes * kWarps;

struct Digit {
  int64_t size, stride;

  bool operator==(const Digit &) const = default;
};

// Writes an index in mixed radix, most significant digit first, and sums the digits times their
// strides. A stride of 0 repeats.
struct IndexMap {
  static IndexMap rowMajor(llvm::ArrayRef<int64_t> shape);
  // Attributes and stored programs list the size and the stride of each digit in turn.
  static IndexMap fromList(llvm::ArrayRef<int64_t> numbers);
  [[nodiscard]] std::vector<int64_t> toList() const;

  // Splits each of the last digits in two. The quotients come first, and then the tile.
  [[nodiscard]] llvm::Expected<IndexMap> tile(llvm::ArrayRef<int64_t> sizes) const;
  // For a map that reaches every number below some limit: the first index that gives each.
  [[nodiscard]] IndexMap inverse() const;
  // The same function with the fewest digits, so that equal functions compare equal.
  [[nodiscard]] IndexMap simplified() const;
  [[nodiscard]] int64_t size() const;

  bool operator==(const IndexMap &) const = default;

  std::vector<Digit> digits;
};

// How an array is spread over a warpgroup. An element's row-major position is the sum of what the
// three maps give for its thread, its register and its place in that register.
struct Fragments {
  static Fragments splat();
  static llvm::Expected<Fragments> strided(llvm::ArrayRef<int64_t> shape, int64_t vectorSize);

  // From (thread, register, place).
  [[nodiscard]] IndexMap byThread() const;
  // From an element to its place in tensor memory, where a thread is a lane and a register is a
  // column of 32-bit cells. It counts elements of `bits` each, one column after another.
  [[nodiscard]] llvm::Expected<IndexMap> inTensorMemory(int64_t bits) const;

  IndexMap thread, registers, vector;
};

struct TiledLayout {
  [[nodiscard]] llvm::Expected<Fragments> apply(llvm::ArrayRef<int64_t> shape) const;

  std::vector<std::vector<int64_t>> tiling;
  // A negative number is a tiled dimension, counted from the end. A positive one replicates.
  std::vector<int64_t> warpDims, laneDims;
  int64_t vectorDim;
};

} // namespace tilewire::mosaic

#endif // TILEWIRE_COMPILER_DIALECT_MOSAICGPU_IR_LAYOUT_H
