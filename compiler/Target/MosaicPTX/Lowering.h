// Rewrites a kernel for warpgroups as a function for one thread. A tile becomes the scalars that
// the thread holds, and a memref a pointer and a position. What is left is `scf`, `arith`, `math`,
// `llvm` and `nvvm` on scalars, with inline PTX for what `nvvm` lacks.

#ifndef TILEWIRE_COMPILER_TARGET_MOSAICPTX_LOWERING_H
#define TILEWIRE_COMPILER_TARGET_MOSAICPTX_LOWERING_H

#include "compiler/Dialect/MosaicGPU/MosaicGPU.h"
#include "compiler/Target/MosaicPTX/Compile.h"
#include "compiler/Target/MosaicPTX/Emitter.h"
#include "compiler/Target/MosaicPTX/Layouts.h"
#include "compiler/Target/MosaicPTX/Plans.h"

#include <set>

namespace tilewire::mosaic::ptx {

inline constexpr int64_t kMaxSharedBytes = 227 * 1024;

struct Tile {
  [[nodiscard]] mlir::Value at(int64_t position) const {
    return values[llvm::lower_bound(positions, position) - positions.begin()];
  }

  ThreadLayout layout;
  std::vector<int64_t> positions;
  Values values;
};

struct Reference {
  [[nodiscard]] unsigned space() const {
    return mlir::cast<mlir::LLVM::LLVMPointerType>(base.getType()).getAddressSpace();
  }

  View view;
  // The buffer's first byte, and the position in it of the view's first element.
  mlir::Value base, start;
};

// What a launch has to check of the job.
struct JobNeeds {
  void needPes(int64_t count) { leastPes = std::max(leastPes, count); }

  int64_t leastPes = 0;
  // The parameters of which the kernel reaches other PEs' copies.
  std::set<int64_t> symmetric;
};

class Lowering {
public:
  Lowering(Kernel &kernel, const Architecture &architecture, Layouts layouts);

  mlir::FailureOr<mlir::OwningOpRef<mlir::ModuleOp>> run();
  // Appends its operations at the insertion point, all but a `return` of the dialect.
  mlir::LogicalResult lowerBlock(mlir::Block &block);

  // LLVM has no fp8 and no tf32, so integers and f32 carry them.
  [[nodiscard]] static mlir::Type carrier(mlir::Type scalar);
  // What a value of the kernel has become. A splat is one scalar.
  const Values &partsOf(mlir::Value value) const { return lowered.at(value); }
  void define(mlir::Value value, Values parts) { lowered[value] = std::move(parts); }
  mlir::Value scalar(mlir::Value value) const { return value ? partsOf(value)[0] : value; }
  [[nodiscard]] bool isSpread(mlir::Value value) const { return layouts.threads.contains(value); }
  [[nodiscard]] ThreadLayout layoutOf(mlir::Value value) const;
  // A splat or a scalar takes on `layout`. Any other tile must already have it.
  Tile tile(mlir::Value value, const ThreadLayout &layout);
  Tile tile(mlir::Value value) { return tile(value, layoutOf(value)); }
  // The same for a value that is only handed on, and so may be a product that is still running.
  Values handOn(mlir::Value value, mlir::Value destination) const;
  [[nodiscard]] Reference reference(mlir::Value ref) const;
  [[nodiscard]] const TensorMemory &tensorMemory() const { return layouts.tensorMemory; }

  // One thread of those that run `op` together: a warpgroup, or inside `warp_map` a warp.
  mlir::Value leader(mlir::Operation *op);
  void syncWarpgroup();
  // Row-major shared memory that is this warpgroup's until the current operation ends.
  Reference scratch(int64_t elements, mlir::Type element);
  // Generic pointers, to a thread's own memory and to constant data.
  mlir::Value privateMemory(mlir::Type element, int64_t count);
  mlir::Value constantBytes(llvm::StringRef bytes);
  mlir::Value tensorMap(const TensorMap &map);
  [[nodiscard]] mlir::Value given(Given which) const { return givens[static_cast<size_t>(which)]; }

  Kernel &kernel;
  const Architecture &architecture;
  Emitter emit;
  // Within the block.
  mlir::Value thread, warp, sharedMemory;
  std::vector<TensorMap> tensorMaps;
  JobNeeds job;
  std::vector<std::string> traps;

private:
  void startFunction(mlir::ModuleOp module);
  void prefetchTensorMaps();
  mlir::LogicalResult finishFunction();
  mlir::LogicalResult lowerOperation(mlir::Operation *op);

  const Layouts layouts;
  llvm::DenseMap<mlir::Value, Values> lowered;
  mlir::LLVM::LLVMFuncOp function;
  Values givens;
  mlir::LLVM::ConstantOp scratchSize;
  int64_t scratchBytes = 0;
  mlir::Operation *current = nullptr, *neediest = nullptr;
};

struct Rule {
  // Apart by spaces.
  llvm::StringLiteral names;
  mlir::LogicalResult (*lower)(Lowering &, mlir::Operation *);
};

template <typename Op, mlir::LogicalResult (*Function)(Lowering &, Op)>
constexpr Rule ruleFor() {
  return {Op::getOperationName(), [](Lowering &lowering, mlir::Operation *op) {
            return Function(lowering, mlir::cast<Op>(op));
          }};
}

llvm::ArrayRef<Rule> accessRules();
llvm::ArrayRef<Rule> barrierRules();
llvm::ArrayRef<Rule> controlRules();
llvm::ArrayRef<Rule> copyRules();
llvm::ArrayRef<Rule> movementRules();
llvm::ArrayRef<Rule> multimemRules();
llvm::ArrayRef<Rule> peerRules();
llvm::ArrayRef<Rule> printingRules();
llvm::ArrayRef<Rule> productRules();
llvm::ArrayRef<Rule> referenceRules();
llvm::ArrayRef<Rule> tensorMemoryRules();
llvm::ArrayRef<Rule> tensorProductRules();

// For an operation that makes one reference to tensor memory of others.
mlir::LogicalResult lowerTensorView(Lowering &lowering, mlir::Operation *op);
// ".cta_group::1" or ".cta_group::2".
llvm::StringRef tensorGroup(const Lowering &lowering);
// Only with these does a barrier order the work on tensor memory.
void fenceBeforeSync(Emitter &emit);
void fenceAfterSync(Emitter &emit);

// Code for single threads means the same here.
mlir::LogicalResult copyScalarOperation(Lowering &lowering, mlir::Operation *op);

// For an operation with the `Elementwise` trait, on scalars or on tiles.
mlir::LogicalResult lowerElementwise(Lowering &lowering, mlir::Operation *op);

// Whether the two below convert it: fp8 or fp4. They leave the values of other types as they are.
bool isSmallFloat(mlir::Type element);
// To f32, and from f32 or f64.
Values decodeFloats(Lowering &lowering, const Values &carried, mlir::Type element);
Values encodeFloats(Lowering &lowering, const Values &values, mlir::Type element);

// `what` says which use of the operation is meant, if others are lowered.
mlir::LogicalResult notLowered(mlir::Operation *op, const llvm::Twine &what = "");

// Of `base` and `start`.
llvm::SmallVector<mlir::Type> partTypesOfReference(mlir::Value ref);
// Of the byte with the element `position` places after the start, before and after the swizzle.
mlir::Value linearPointer(Emitter &emit, const Reference &ref, mlir::Value position = {});
mlir::Value swizzled(Emitter &emit, const Reference &ref, mlir::Value pointer);
// A block's number in its cluster. A null coordinate is this block's own.
mlir::Value rankInCluster(Lowering &lowering, std::array<mlir::Value, 3> coordinates);
// The same place in that block's shared memory.
mlir::Value addressInBlock(Emitter &emit, mlir::Value pointer, mlir::Value rank);

// Of the threads that hold the same elements, the first.
mlir::Value isOriginal(Lowering &lowering, const ThreadLayout &layout);
// None of these waits for the other threads.
mlir::Value loadElement(Emitter &emit, const Reference &ref, mlir::Value position,
                        mlir::Type element);
void storeElement(Emitter &emit, const Reference &ref, mlir::Value position, mlir::Value value);
Values loadTile(Lowering &lowering, const Reference &ref, const ThreadLayout &layout,
                mlir::Type element);
void storeTile(Lowering &lowering, const Reference &ref, const Tile &tile);
// Through shared memory, unless each thread already holds what it needs.
Tile relayout(Lowering &lowering, const Tile &tile, int64_t elements, const ThreadLayout &layout);
// For an `async_load` with no barrier. Each thread copies its part by `cp.async`.
mlir::LogicalResult lowerLoadByThreads(Lowering &lowering, AsyncLoadOp op);

} // namespace tilewire::mosaic::ptx

#endif // TILEWIRE_COMPILER_TARGET_MOSAICPTX_LOWERING_H
