// A Mosaic GPU module, reduced to its one kernel, and the steps from there to a program. Each step
// reports through MLIR's diagnostics.

#ifndef TILEWIRE_COMPILER_TARGET_MOSAIC_KERNEL_H
#define TILEWIRE_COMPILER_TARGET_MOSAIC_KERNEL_H

#include "compiler/Dialect/MosaicGPU/Layout.h"

#include "mlir/IR/BuiltinOps.h"

namespace tilewire::mosaic {

// Where a buffer lies in shared or tensor memory.
struct Placement {
  // In bytes of shared memory.
  int64_t address = 0;
  // From an element's row-major position to its place. Empty if they are the same.
  IndexMap order;
  int64_t swizzle = 16;
  bool isTiled = false;

  bool operator==(const Placement &) const = default;
};

struct Kernel {
  [[nodiscard]] int64_t threads() const { return block[0] * block[1] * block[2]; }

  mlir::ModuleOp module;
  mlir::Operation *function;
  // What every thread runs. Its arguments are the parameters, and one of which the module says
  // nothing has the type `none`.
  mlir::Block *body;
  // Whether more such parameters may follow the last.
  bool isOpenEnded = false;

  std::array<int64_t, 3> grid{1, 1, 1}, cluster{1, 1, 1}, block{kThreads, 1, 1};
  // Null until the launch, or else `placeMemory`, says.
  std::optional<int64_t> sharedBytes;
  llvm::DenseMap<mlir::Value, Placement> placements;
};

// "file:line" of the innermost frame, or an empty string.
std::string placeOf(mlir::Location location);

// Dissolves the host's function and its `gpu.launch`, in place.
mlir::FailureOr<Kernel> extractKernel(mlir::ModuleOp module);

// Rewrites as operations of `nvvm` the inline PTX that is one of them.
mlir::LogicalResult raiseAssembly(Kernel &kernel);

// Gives every buffer of shared and tensor memory its placement.
mlir::LogicalResult placeMemory(Kernel &kernel);

// In the form of abi/mosaic_program.h.
mlir::FailureOr<std::string> writeProgram(const Kernel &kernel);

} // namespace tilewire::mosaic

#endif // TILEWIRE_COMPILER_TARGET_MOSAIC_KERNEL_H
