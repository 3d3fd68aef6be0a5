// Where the elements of a tensor lie in memory.

#ifndef TILEWIRE_COMPILER_CONVERSION_TRITONTOVIR_VIEW_H
#define TILEWIRE_COMPILER_CONVERSION_TRITONTOVIR_VIEW_H

#include "compiler/Conversion/TritonToVIR/AffineForms.h"

namespace tilewire {

// The indices from `begin` up to `end` of one dimension, and the bounds that all of them meet.
struct Range {
  mlir::Value begin;
  mlir::Value end;
  llvm::SmallVector<const Bound *, 2> within;
};
using Box = llvm::SmallVector<Range, 4>;

// The indices of `shape` that meet all the terms. A dimension outside `dims` has only index 0.
Box boxOf(ScalarBuilder &builder, llvm::ArrayRef<int64_t> shape, const Terms &terms = {},
          uint32_t dims = ~0U);

// The type in memory of a tensor's element: a boolean takes a byte.
mlir::Type storageType(mlir::Type element);
int64_t storageBytes(mlir::Type element);

// The offset of each row of a matrix whose rows lie anywhere, and the addresses that they span.
struct RowTable {
  int dim;
  mlir::Value offsets;
  mlir::Value low;
  mlir::Value high;
};

struct View {
  mlir::Value base;
  llvm::SmallVector<mlir::Value, 4> strides; // In bytes.
  mlir::Type element;
  std::optional<RowTable> rows = {}; // Takes the place of one stride.

  // A buffer in the arena, with `laneDim` consecutive. A dimension outside `varying` has stride 0.
  static View allocate(ScalarBuilder &builder, llvm::ArrayRef<int64_t> shape, mlir::Type element,
                       int laneDim, uint32_t varying = ~0U);

  // `a` if the condition holds, and `b` otherwise. Only a certain choice may involve a row table.
  static View choose(ScalarBuilder &builder, mlir::Value condition, const View &a, const View &b);

  // The last dimension whose elements are known to be consecutive, or kNoDim.
  [[nodiscard]] int consecutiveDim() const;

  // Whether some byte of `box` may also be a byte of `other` in `otherBox`.
  mlir::Value mayOverlap(ScalarBuilder &builder, const Box &box, const View &other,
                         const Box &otherBox) const;

  // Whether each index of `box` has bytes of its own, and the same ones in both views.
  mlir::Value coincides(ScalarBuilder &builder, const Box &box, int laneDim,
                        const View &other) const;
};

} // namespace tilewire

#endif // TILEWIRE_COMPILER_CONVERSION_TRITONTOVIR_VIEW_H
