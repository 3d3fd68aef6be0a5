// What is known, before a kernel runs, of where a memref's elements lie.

#ifndef TILEWIRE_COMPILER_DIALECT_MOSAICGPU_ANALYSIS_VIEW_H
#define TILEWIRE_COMPILER_DIALECT_MOSAICGPU_ANALYSIS_VIEW_H

#include "compiler/Dialect/MosaicGPU/IR/Kernel.h"

#include <set>

namespace tilewire::mosaic {

// What the copy engine needs of shared memory. It swizzles by address, so it can start at any row.
inline constexpr int64_t kCopyAlignment = 128;

// For an argument of `warp_map` or `custom_primitive` what was passed in, and otherwise the value.
mlir::Value outerValueOf(mlir::Value value);
// A power of two that surely divides the integer.
int64_t knownMultiple(mlir::Value integer);

// Positions count the elements of the buffer in row-major order. Its placement turns them into
// bytes, which the swizzle then permutes.
struct View {
  // The reference needs a static shape and static strides.
  static View of(mlir::Value ref);
  // Views all of a row-major buffer, such as one that the lowering adds.
  static View plain(llvm::ArrayRef<int64_t> shape, mlir::Type element, int64_t alignment);

  [[nodiscard]] int64_t bytesTo(int64_t position) const;
  // Whether `bytesTo` of an element is that of the view's start plus that of each of its indices,
  // wherever the view starts. It is not for a view that may start inside a tile and leave it.
  [[nodiscard]] bool isSeparable() const;
  // Returns a power of two that divides the first element's address. The view must be separable.
  [[nodiscard]] int64_t alignment() const;
  // Whether each thread's elements lie as thread 0's do, and its bits each add a constant.
  [[nodiscard]] bool isLinearIn(const ThreadLayout &layout) const;
  // Sees `packing` neighbours as one element. Returns null if the view may hold part of a byte.
  [[nodiscard]] std::optional<View> inBytes() const;
  [[nodiscard]] bool isTransformed() const {
    return !placement.order.digits.empty() || placement.swizzle != 16;
  }

  // A parameter or an allocation. It is null for a reference that was made of a pointer or of
  // bytes, or that is chosen at run time.
  mlir::Value buffer;
  int64_t bufferAlignment = 1;
  Placement placement;
  // It is chosen at run time among buffers that are not arranged alike, so nothing can use it.
  bool isMixed = false;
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
// Whether two values are one buffer. JAX slices a buffer again wherever it is used.
bool isSameBuffer(mlir::Value first, mlir::Value second);

inline constexpr llvm::StringLiteral kPeerPointerCall = "nvshmem_ptr",
                                     kMulticastPointerCall = "nvshmemx_mc_ptr";

// Where a pointer, or a reference to global memory, may come from. JAX reaches a peer by taking a
// memref apart, passing its pointer to NVSHMEM, and putting a memref together again.
struct Origin {
  static Origin of(mlir::Value pointer);

  std::set<int64_t> parameters;
  // It points into something else, or was loaded from memory.
  bool isElsewhere = false;
  bool isOnPeer = false, isMulticast = false;
};

// Returns the called function's name, or an empty string if this is no direct call.
llvm::StringRef calleeOf(mlir::Operation *op);
// Whether it works on every PE's copy of what it is given.
bool isMultimem(mlir::Operation *op);

// A power of two that surely divides the address of a reference that a cast has made.
int64_t alignmentOfCast(mlir::Operation *cast);

} // namespace tilewire::mosaic

#endif // TILEWIRE_COMPILER_DIALECT_MOSAICGPU_ANALYSIS_VIEW_H
