// A kernel, and what the passes have learnt about it. They record all of that in attributes, which
// the functions here read and write.

#ifndef TILEWIRE_COMPILER_DIALECT_MOSAICGPU_IR_KERNEL_H
#define TILEWIRE_COMPILER_DIALECT_MOSAICGPU_IR_KERNEL_H

#include "compiler/Dialect/MosaicGPU/IR/MosaicGPU.h"
#include "compiler/Dialect/MosaicGPU/IR/TensorLayout.h"

#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/Pass.h"

namespace tilewire::mosaic {

// On the kernel's `func.func`: its `#mosaic_gpu.launch`, the name of the target that it has been
// checked for, and whether its blocks use tensor memory in pairs.
inline constexpr llvm::StringLiteral kLaunchAttr = "mosaic_gpu.launch",
                                     kTargetAttr = "mosaic_gpu.target",
                                     kPairedAttr = "mosaic_gpu.paired";
// Lists with an entry, or `unit`, for each value that an operation defines. The last marks the
// vectors that are one thread's own, for reference execution.
inline constexpr llvm::StringLiteral kLayoutsAttr = "mosaic_gpu.layouts",
                                     kPlacementsAttr = "mosaic_gpu.placements",
                                     kPerThreadAttr = "mosaic_gpu.per_thread";
// On a `tmem_dealloc`: the columns that it frees.
inline constexpr llvm::StringLiteral kColumnsAttr = "mosaic_gpu.columns";
// On the module: the `#mosaic_gpu.interface` of a lowered kernel, and at last its stored form.
inline constexpr llvm::StringLiteral kInterfaceAttr = "mosaic_gpu.interface",
                                     kProgramAttr = "mosaic_gpu.program";

struct Architecture {
  // Returns null for a GPU that we do not compile for.
  static const Architecture *named(llvm::StringRef name);

  llvm::StringLiteral name;
  // Ten times the compute capability.
  int capability;
  llvm::StringLiteral ptxVersion;
  int64_t sharedBytes;
};

struct Kernel {
  explicit Kernel(mlir::Operation *function);

  [[nodiscard]] LaunchAttr launch() const {
    return function->getAttrOfType<LaunchAttr>(kLaunchAttr);
  }
  [[nodiscard]] int64_t threads() const { return block[0] * block[1] * block[2]; }
  [[nodiscard]] int64_t blocksInCluster() const { return cluster[0] * cluster[1] * cluster[2]; }
  [[nodiscard]] int64_t sharedBytes() const { return launch().getSharedBytes().value_or(0); }
  void setSharedBytes(int64_t bytes) const;
  // The target's name, which is empty until a pass has checked the kernel for one.
  [[nodiscard]] llvm::StringRef target() const;
  // Stops at the first failure.
  mlir::LogicalResult forEachOp(llvm::function_ref<mlir::LogicalResult(mlir::Operation *)> visit,
                                mlir::WalkOrder order = mlir::WalkOrder::PostOrder) const;

  mlir::Operation *function;
  // What every thread runs. Its arguments are the parameters, and one of which the module says
  // nothing has the type `none`.
  mlir::Block *body;
  llvm::ArrayRef<int64_t> grid, cluster, block;
};

// A pass on the function that `mosaic-extract-kernel` has left.
struct KernelPass : mlir::OperationPass<mlir::ModuleOp> {
  using OperationPass::OperationPass;

  virtual mlir::LogicalResult runOnKernel(const Kernel &kernel) = 0;
  void runOnOperation() final;
};

// Where a buffer lies in shared or tensor memory.
struct Placement {
  // Row-major at address 0, for a buffer that has not been placed.
  static Placement of(mlir::Value buffer);
  void assignTo(mlir::Value buffer) const;

  // The offset in shared memory, in bytes.
  int64_t address = 0;
  // Maps an element's row-major position to its place. It is empty if they are the same.
  IndexMap order;
  int64_t swizzle = 16;
  bool isTiled = false;
};

// Returns the operation's results, and then the arguments of its regions.
llvm::SmallVector<mlir::Value> valuesDefinedBy(mlir::Operation *op);
// The defining operation, or for a block's argument the one that holds the block.
mlir::Operation *ownerOf(mlir::Value value);
// Whether `root`, or any operation inside it, passes the test.
bool containsOp(mlir::Operation *root, llvm::function_ref<bool(mlir::Operation *)> test);
// The value's entry in one of the lists above, or null.
mlir::Attribute annotationOf(mlir::Value value, llvm::StringRef list);
void annotate(mlir::Value value, llvm::StringRef list, mlir::Attribute entry);
void removeAnnotations(mlir::Operation *op);

// Whether the value is a vector whose elements are shared out among the threads. A splat is not.
bool isSpread(mlir::Value value);
// A splat fits every layout, and this gives it the one that is best for memory.
ThreadLayout layoutOf(mlir::Value value);
// The reference must have been given one.
TensorLayout tensorLayoutOf(mlir::Value ref);
void setTensorLayout(mlir::Value ref, const Fragments &cells);

// "file:line" of the innermost frame, or an empty string.
std::string placeOf(mlir::Location location);
// `what` says which use of the operation is meant, if others are lowered.
mlir::LogicalResult notLowered(mlir::Operation *op, const llvm::Twine &what = "");

} // namespace tilewire::mosaic

#endif // TILEWIRE_COMPILER_DIALECT_MOSAICGPU_IR_KERNEL_H
