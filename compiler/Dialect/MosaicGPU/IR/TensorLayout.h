// Where a matrix lies in tensor memory: 128 lanes of 512 columns, in cells of 32 bits.

#ifndef TILEWIRE_COMPILER_DIALECT_MOSAICGPU_IR_TENSORLAYOUT_H
#define TILEWIRE_COMPILER_DIALECT_MOSAICGPU_IR_TENSORLAYOUT_H

#include "compiler/Dialect/MosaicGPU/IR/Layout.h"

namespace tilewire::mosaic {

inline constexpr int64_t kCellBits = 32;
// An address has the column in its low half, and the lane in its high half.
inline constexpr int64_t kNextLane = 1 << 16;

// One shape of `tcgen05.ld` and `tcgen05.st`. A warp reaches only its own 32 lanes.
struct TensorAccess {
  llvm::StringRef shape;
  // The lanes and columns that one repetition of the shape covers.
  int64_t lanes, columns;
  // Whether a register has the low halves of two neighbouring cells.
  bool joinsCells;
  // The addresses of thread 0's registers in one repetition.
  std::vector<int64_t> registers;
  ThreadLayout threads;
};

struct TensorLayout {
  // In `fragments` a thread stands for a lane, and a register for a column.
  static llvm::Expected<TensorLayout> of(llvm::Expected<Fragments> fragments,
                                         llvm::ArrayRef<int64_t> shape, int64_t bits);

  [[nodiscard]] int64_t columns() const { return fragments.registers.size(); }
  [[nodiscard]] int64_t placesInColumn() const { return kThreads * kCellBits / bits; }
  [[nodiscard]] int64_t placeOf(int64_t row, int64_t column) const {
    return evaluate(order, row * shape[1] + column);
  }
  // Returns the address of the first cell that holds the element.
  [[nodiscard]] int64_t addressOf(int64_t row, int64_t column) const;
  // The row-major positions of the elements in the register that starts at an address.
  [[nodiscard]] std::vector<int64_t> positionsAt(int64_t address, bool joinsCells) const;
  // The best comes first. There is always one, in which each thread has its own lane.
  [[nodiscard]] std::vector<TensorAccess> accesses() const;
  [[nodiscard]] std::string describe() const;

  bool operator==(const TensorLayout &other) const { return order == other.order; }

  Fragments fragments;
  // From a row-major position to a place, which counts elements one column after another.
  IndexMap order;
  std::array<int64_t, 2> shape;
  int64_t bits;
};

// The layouts that the tensor core needs. `packing` elements share a cell.
namespace tensor_layouts {

// Each row has a lane.
TiledLayout rows(int64_t packing);
// With 64 rows, the halves of each row lie in two lanes: of one warp, or for a pair of blocks, of
// two warps.
TiledLayout halves(int64_t columns, int64_t packing, bool isPaired);
// The left operand of a product into `halves`. Each half needs all of it, so its rows repeat.
TiledLayout repeatedRows(int64_t packing, bool isPaired);
// Every warp has them all: four of a row in a cell, and each 32 rows in the next column.
TiledLayout scales(int64_t rows);
// The scales of `b`, for a pair of blocks with 64 rows each. They have 256 rows, and each 128 of
// those lie in the two warps that hold that half of the accumulator's columns.
TiledLayout halvedScales();
// This is only JAX's name for it. What the cells hold depends on the type of the factors.
TiledLayout sparsity();

} // namespace tensor_layouts

} // namespace tilewire::mosaic

#endif // TILEWIRE_COMPILER_DIALECT_MOSAICGPU_IR_TENSORLAYOUT_H
