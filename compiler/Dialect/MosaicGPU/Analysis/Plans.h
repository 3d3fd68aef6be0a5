// How the copy engine and the tensor cores can reach a view of shared memory. Transforms are chosen
// by trying these plans, so what is inferred is what the lowering can do.

#ifndef TILEWIRE_COMPILER_DIALECT_MOSAICGPU_ANALYSIS_PLANS_H
#define TILEWIRE_COMPILER_DIALECT_MOSAICGPU_ANALYSIS_PLANS_H

#include "abi/mosaic_gpu_kernel.h"
#include "compiler/Dialect/MosaicGPU/Analysis/View.h"

namespace tilewire::mosaic {

// A slice of global memory. A length of -1 drops the axis.
struct Slice {
  // Reads the slice from an `async_load`, an `async_store` or an `async_prefetch`.
  static Slice of(mlir::Operation *op);

  View global;
  mlir::ValueRange indices;
  llvm::SmallVector<int64_t> lengths;
  // A factor of each index.
  llvm::SmallVector<int64_t> multiples;
  // The blocks that share the work of loading it.
  int64_t blocks = 1;
  // The axis whose index is a vector.
  std::optional<int64_t> gathered;
  bool canGatherFour = true;
  // The axis along which each block of a pair has its own part, with that of `lengths`.
  std::optional<int64_t> partitioned;
  Reach reach = Reach::Own;
  mlir::Value pe;
};

struct CopyPlan {
  // `count` places, each `step` indices along a global axis and `bytes` of shared memory on.
  struct Run {
    int64_t axis, count, step, bytes;
  };

  // Where a dimension of the tensor map gets its coordinate: the sum of these, or 0.
  struct Term {
    int64_t axis, factor, divisor;
  };

  TensorMap map;
  std::vector<std::vector<Term>> coordinates;
  // What one box cannot cover takes an instruction for each place.
  std::vector<Run> repeats;
  // Each block of a multicast takes one place. With a count of 1 the first block loads it all.
  Run share{0, 1, 0, 0};
  // With elements under 8 bits, all the above count bytes along this axis.
  std::optional<int64_t> packed;
  // In a gather or a scatter, the plan covers this many of the indices at a time.
  int64_t rowsAtOnce = 1;
};

// The stride in the view of shared memory that goes with the slice's gathered axis.
int64_t gatheredStride(const Slice &slice, const View &shared);

llvm::Expected<CopyPlan> planCopy(const Slice &slice, const View &shared);

// Plans an `async_load_im2col`, which is always one box. The caller fills in the windows.
llvm::Expected<TensorMap> planWindows(const View &images, const View &shared);

// A matrix descriptor of the tensor cores, less its address.
struct OperandPlan {
  uint64_t descriptor;
  bool isTransposed;
  // What one instruction reads, across the contracting axis and along it.
  int64_t width, depthBytes;
};

// Whether its operands in shared memory are matrices that have to be tiled.
bool readsTiles(mlir::Operation *op);
// Plans how to read such a matrix, or the source of another copy to tensor memory.
llvm::Expected<OperandPlan> planOperand(mlir::OpOperand &operand, const View &view);

} // namespace tilewire::mosaic

#endif // TILEWIRE_COMPILER_DIALECT_MOSAICGPU_ANALYSIS_PLANS_H
