// The algebra of layouts. Registers, shared memory and tensor memory all place an array by cutting
// its indices into digits and putting those in another order, so one kind of map describes them.

#ifndef TILEWIRE_COMPILER_DIALECT_MOSAICGPU_IR_LAYOUT_H
#define TILEWIRE_COMPILER_DIALECT_MOSAICGPU_IR_LAYOUT_H

#include "llvm/ADT/ArrayRef.h"
#include "llvm/Support/Error.h"

#include <array>
#include <optional>
#include <vector>

namespace tilewire::mosaic {

inline constexpr int64_t kLanes = 32, kWarps = 4, kThreads = kLanes * kWarps;
inline constexpr int kLaneBits = 5, kThreadBits = 7;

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

  // Maps a thread, a register and a place in that register to an element's position.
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

// The first digit has no limit.
int64_t evaluate(const IndexMap &map, int64_t index);

// Makes one array a view of another: its element at a row-major position is the other's at `of`.
struct Selection {
  [[nodiscard]] int64_t of(int64_t position) const { return offset + evaluate(axes, position); }

  int64_t offset = 0;
  IndexMap axes;
};

// Which thread of a warpgroup holds which elements of a vector. Each bit of its number moves its
// elements by a stride of row-major positions, or with 0 replicates them. That fixes what a thread
// holds, so layouts that differ only in the order of their registers are equal here, and changing
// between them is free.
struct ThreadLayout {
  static ThreadLayout of(const Fragments &fragments);
  // Runs of up to 16 bytes go to consecutive threads. Those left over hold copies.
  static ThreadLayout coalesced(llvm::ArrayRef<int64_t> shape, int64_t elementBytes);
  // The layout of a product's accumulator and left operand. A thread has `run` neighbours in a row.
  static ThreadLayout matrixRows(int64_t columns, int64_t run = 2);
  // The layout of the right operand of `mma`.
  static ThreadLayout matrixColumns(int64_t columns, int64_t run);

  [[nodiscard]] bool fits(int64_t elements) const;
  // The positions that thread 0 holds, in ascending order. Another thread adds its `firstOf`.
  [[nodiscard]] std::vector<int64_t> held(int64_t elements) const;
  [[nodiscard]] int64_t firstOf(int64_t thread) const;
  [[nodiscard]] std::string describe(llvm::ArrayRef<int64_t> shape) const;

  bool operator==(const ThreadLayout &) const = default;

  std::array<int64_t, kThreadBits> strides{};
};

// Whether each thread holds all that it needs of the base, in the same registers as every other.
bool isFree(const Selection &selection, const ThreadLayout &view, const ThreadLayout &base,
            int64_t baseElements);

// Each gives the layout that makes the selection free, if there is one.
std::optional<ThreadLayout> layoutOfBase(const Selection &selection, const ThreadLayout &view,
                                         int64_t baseElements);
std::optional<ThreadLayout> layoutOfView(const Selection &selection, const ThreadLayout &base,
                                         int64_t baseElements);

} // namespace tilewire::mosaic

#endif // TILEWIRE_COMPILER_DIALECT_MOSAICGPU_IR_LAYOUT_H
