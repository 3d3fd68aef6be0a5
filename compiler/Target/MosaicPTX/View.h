// What is known, before a kernel runs, of where a memref's elements lie.

#ifndef TILEWIRE_COMPILER_TARGET_MOSAICPTX_VIEW_H
#define TILEWIRE_COMPILER_TARGET_MOSAICPTX_VIEW_H

#include "compiler/Target/Mosaic/Kernel.h"
#include "compiler/Target/MosaicPTX/ThreadLayout.h"

namespace tilewire::mosaic::ptx {

// A power of two that surely divides the integer.
int64_t knownMultiple(mlir::Value integer);

// Positions count the elements of the buffer in row-major order. Its placement turns them into
// bytes, which the swizzle then permutes.
struct View {
  // The reference needs a static shape and static strides.
  static View of(mlir::Value ref, const Kernel &kernel);

  void setElement(mlir::Type element);

  [[nodiscard]] int64_t bytesTo(int64_t position) const;
  // Whether `bytesTo` of an element is that of the view's start plus that of each of its indices,
  // wherever the view starts. It is not for a view that may start inside a tile and leave it.
  [[nodiscard]] bool isSeparable() const;
  // Of the first element's address, for a separable view.
  [[nodiscard]] int64_t alignment() const;
  // What the copy engine needs. It swizzles by the address, so it can start at any row.
  [[nodiscard]] static int64_t asyncAlignment() { return 128; }
  // Whether each thread's elements lie as thread 0's do, and its bits each add a constant.
  [[nodiscard]] bool isLinearIn(const ThreadLayout &layout) const;
  // With `packing` neighbours as one element. Null if the view may hold only part of a byte.
  [[nodiscard]] std::optional<View> inBytes() const;
  [[nodiscard]] bool isTransformed() const {
    return !placement.order.digits.empty() || placement.swizzle != 16;
  }

  // A parameter or an allocation, or null for a reference that was made of a pointer.
  mlir::Value buffer;
  int64_t bufferAlignment = 1;
  Placement placement;
  // An element under 8 bits counts as a byte, which `packing` of them share, the first lowest.
  int64_t elementBytes = 1, packing = 1;
  // The view starts at `offset`, plus a digit times its stride for each of the `unknowns`.
  int64_t offset = 0;
  std::vector<Digit> unknowns;
  IndexMap axes;
};

// Whether the result is the first operand's elements, from the same one on.
bool keepsStart(mlir::Operation *op);
llvm::SmallVector<int64_t> stridesOf(mlir::Value ref);

} // namespace tilewire::mosaic::ptx

#endif // TILEWIRE_COMPILER_TARGET_MOSAICPTX_VIEW_H
