// Which thread of a warpgroup holds which elements of a vector.

#ifndef TILEWIRE_COMPILER_DIALECT_MOSAICGPU_IR_THREADLAYOUT_H
#define TILEWIRE_COMPILER_DIALECT_MOSAICGPU_IR_THREADLAYOUT_H

#include "compiler/Dialect/MosaicGPU/IR/Layout.h"

#include <array>
#include <optional>

namespace tilewire::mosaic {

inline constexpr int kLaneBits = 5, kThreadBits = 7;

// The first digit has no limit.
int64_t evaluate(const IndexMap &map, int64_t index);

// Makes one array a view of another: its element at a row-major position is the other's at `of`.
struct Selection {
  [[nodiscard]] int64_t of(int64_t position) const { return offset + evaluate(axes, position); }

  int64_t offset = 0;
  IndexMap axes;
};

// Each bit of a thread's number moves its elements by a stride of row-major positions, or with 0
// replicates them. That fixes what a thread holds, so layouts that differ only in the order of
// their registers are equal here, and changing between them is free.
struct ThreadLayout {
  static ThreadLayout of(const Fragments &fragments);
  // Runs of up to 16 bytes go to consecutive threads. Those left over hold copies.
  static ThreadLayout coalesced(llvm::ArrayRef<int64_t> shape, int64_t elementBytes);
  // Of tensor cores' accumulators and left operands. A thread has `run` neighbours in a row.
  static ThreadLayout matrixRows(int64_t columns, int64_t run = 2);
  // Of the right operand of `mma`.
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

#endif // TILEWIRE_COMPILER_DIALECT_MOSAICGPU_IR_THREADLAYOUT_H
