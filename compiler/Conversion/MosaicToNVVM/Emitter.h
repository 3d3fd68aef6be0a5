// Rewrites a kernel for warpgroups as a function for one thread. A tile becomes the scalars that
// the thread holds, and a memref a pointer and a position. What is left is `scf`, `arith`, `math`,
// `llvm` and `nvvm` on scalars, with inline PTX for what `nvvm` lacks.

#ifndef TILEWIRE_COMPILER_CONVERSION_MOSAICTONVVM_EMITTER_H
#define TILEWIRE_COMPILER_CONVERSION_MOSAICTONVVM_EMITTER_H

#include "compiler/Conversion/MosaicToNVVM/Builder.h"
#include "compiler/Dialect/MosaicGPU/Analysis/Plans.h"
#include "compiler/Dialect/MosaicGPU/Analysis/Relations.h"

#include "llvm/ADT/SetVector.h"

namespace tilewire::mosaic {

// LLVM has no fp8 and no tf32, so integers and f32 carry them.
mlir::Type carrier(mlir::Type scalar);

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

// Builds the thread's function, and remembers what each value of the kernel has become.
class Emitter : public ThreadBuilder {
public:
  Emitter(const Kernel &kernel, const Architecture &architecture)
      : ThreadBuilder(kernel.function->getLoc(), kernel.function), kernel(kernel),
        architecture(architecture) {}

  // Puts the function and its constants in the module, and returns how to launch it.
  mlir::FailureOr<InterfaceAttr> run(mlir::ModuleOp module);
  // Lowers the block's operations, all but a `return`, at the insertion point.
  mlir::LogicalResult lowerBlock(mlir::Block &block);

  // Returns the thread's values that a value of the kernel has become. A splat is one scalar.
  const Values &partsOf(mlir::Value value) const { return lowered.at(value); }
  void define(mlir::Value value, Values parts) { lowered[value] = std::move(parts); }
  // Ends the rule for an operation with one result.
  mlir::LogicalResult replace(mlir::Operation *op, Values parts) {
    define(op->getResult(0), std::move(parts));
    return mlir::success();
  }
  mlir::Value scalar(mlir::Value value) const { return value ? partsOf(value)[0] : value; }
  // A splat or a scalar takes on `layout`. Any other tile must already have it.
  Tile tile(mlir::Value value, const ThreadLayout &layout);
  Tile tile(mlir::Value value) { return tile(value, layoutOf(value)); }
  // Returns the parts that a loop or a branch passes on. They may be of a product that still runs.
  Values handOn(mlir::Value value, mlir::Value destination) const;
  [[nodiscard]] Reference reference(mlir::Value ref) const;
  // Returns the address of the first element of a reference to shared memory, before the swizzle.
  mlir::Value sharedAddress(mlir::Value ref);

  // Whether the current operation is run by single warps, and not by a warpgroup.
  [[nodiscard]] bool isInWarpMap() const { return current->getParentOfType<WarpMapOp>(); }
  // One thread of those that run it together.
  mlir::Value leader();
  // Makes the warpgroup meet at a barrier. Inside `warp_map` it does nothing.
  void syncWarpgroup();
  // Row-major shared memory that is this warpgroup's until the current operation ends.
  Reference scratch(int64_t elements, mlir::Type element);
  // Generic pointers, to a thread's own memory and to constant data.
  mlir::Value privateMemory(mlir::Type element, int64_t count);
  mlir::Value constantBytes(llvm::StringRef bytes);
  mlir::Value tensorMap(const TensorMap &map);
  [[nodiscard]] mlir::Value given(Given which) const { return givens[static_cast<size_t>(which)]; }

  const Kernel &kernel;
  const Architecture &architecture;
  // The numbers of the thread and of its warp within the block, and the block's shared memory.
  mlir::Value thread, warp, sharedMemory;
  // What a launch has to check: the size of the job, and the parameters that must be symmetric.
  int64_t leastPes = 0;
  std::set<int64_t> symmetric;
  llvm::SmallVector<mlir::Attribute> traps;

private:
  void startFunction(mlir::ModuleOp module);
  mlir::LogicalResult finishFunction();
  mlir::LogicalResult addScratch();
  mlir::LogicalResult lowerOperation(mlir::Operation *op);

  llvm::SmallSetVector<mlir::Attribute, 8> tensorMaps;
  llvm::DenseMap<mlir::Value, Values> lowered;
  mlir::LLVM::LLVMFuncOp function;
  Values givens;
  mlir::LLVM::ConstantOp scratchSize;
  int64_t scratchBytes = 0;
  mlir::Operation *current = nullptr, *largestScratch = nullptr;
};

// How to lower each type of operation.
struct Rules {
  template <typename... Ops>
  void add(mlir::LogicalResult (*...lower)(Emitter &, Ops)) {
    (addFor<Ops>([each = lower](Emitter &emit, mlir::Operation *op) {
       return each(emit, mlir::cast<Ops>(op));
     }),
     ...);
  }
  template <typename... Ops, typename Function>
  void addFor(Function lower) {
    (byType.try_emplace(mlir::TypeID::get<Ops>(), lower), ...);
  }

  llvm::DenseMap<mlir::TypeID, std::function<mlir::LogicalResult(Emitter &, mlir::Operation *)>>
      byType;
};

void addAccessRules(Rules &rules);
void addBarrierRules(Rules &rules);
void addControlRules(Rules &rules);
void addCopyRules(Rules &rules);
void addMovementRules(Rules &rules);
void addPeerRules(Rules &rules);
void addPrintingRules(Rules &rules);
void addProductRules(Rules &rules);
void addReferenceRules(Rules &rules);
void addTensorMemoryRules(Rules &rules);
void addTensorProductRules(Rules &rules);

// A matrix in shared memory, as the tensor cores address it.
struct SharedOperand {
  static mlir::FailureOr<SharedOperand> of(Emitter &emit, mlir::OpOperand &operand);

  // The descriptor of the part that starts at these indices of the first two axes.
  [[nodiscard]] mlir::Value at(Emitter &emit, int64_t row, int64_t column) const;

  View view;
  OperandPlan plan{};
  mlir::Value first;
};

// What the hardware demands of an operand.
struct Limit {
  // An i32 of the kernel.
  mlir::Value value;
  // What the operation does wrong, with "{}" for the value.
  std::string complaint;
  int64_t least = INT32_MIN, most = INT32_MAX;
  // A power of two.
  int64_t multiple = 1;
};

// Refuses a constant that breaks its limit.
mlir::LogicalResult verifyLimits(mlir::Operation *op, llvm::ArrayRef<Limit> limits);
// Makes the kernel test, at this point, the values that are not constants.
void enforceLimits(Emitter &emit, mlir::Operation *op, llvm::ArrayRef<Limit> limits);

// Traps if `isBroken`, and records `value` for the message. Both are already lowered.
void trapIf(Emitter &emit, mlir::Operation *op, mlir::Value isBroken, mlir::Value value,
            const std::string &complaint);

// Has the launch check that the parameters behind a pointer or a reference are symmetric.
mlir::LogicalResult requireSymmetric(Emitter &emit, mlir::Operation *op, mlir::Value pointer);
// For an operation that names one PE: refuses what cannot be one, and has the launch check a
// constant that is surely used.
mlir::LogicalResult verifyPe(Emitter &emit, mlir::Operation *op, mlir::Value pe,
                             mlir::Value predicate = {});
// Lowers a PE's number, and traps here unless the job has that PE or the predicate is false.
mlir::Value checkedPe(Emitter &emit, mlir::Operation *op, mlir::Value pe,
                      mlir::Value predicate = {});
// Returns the same place in a PE's heap. The pointer and the PE are already lowered.
mlir::Value pointerOnPe(Emitter &emit, mlir::Value pointer, mlir::Value pe);
// Each PE starts with itself, so that they do not all write to the same one at once.
void forEachPe(Emitter &emit, llvm::function_ref<void(mlir::Value pe)> body);
// For a `vector_store` with `multimem`, which `storeOnOne` makes if it has to be made PE by PE.
mlir::LogicalResult
storeOnEveryPe(Emitter &emit, VectorStoreOp op, const Reference &ref, const Tile &tile,
               llvm::function_ref<mlir::LogicalResult(const Reference &)> storeOnOne);

// ".cta_group::1" or ".cta_group::2".
llvm::StringRef tensorGroup(const Emitter &emit);
// Integers are signed in products, `min` and `max`, unless the operation says otherwise.
inline bool isUnsigned(mlir::Operation *op) { return op->hasAttr("tilewire.unsigned"); }
// Checks the type that `op` sums its products in.
mlir::LogicalResult verifySum(mlir::Operation *op);
// A barrier orders work on tensor memory only if these fences surround it.
void fenceBeforeSync(Emitter &emit);
void fenceAfterSync(Emitter &emit);

// The next operation that has effects, or null.
mlir::Operation *nextEffect(mlir::Operation *op);
// Whether the operation, which may be null, is the barrier that Pallas writes for a warpgroup.
bool syncsWarpgroup(mlir::Operation *op);

// Copies an operation on scalars, which already is one thread's code.
mlir::LogicalResult copyScalarOperation(Emitter &emit, mlir::Operation *op);

// Lowers an operation with the `Elementwise` trait, on scalars or on tiles.
mlir::LogicalResult lowerElementwise(Emitter &emit, mlir::Operation *op);

// Whether the type is fp8 or fp4. The two functions below leave other types as they are.
bool isSmallFloat(mlir::Type element);
// The first converts small floats to f32, and the second converts f32 or f64 to them.
Values decodeFloats(Emitter &emit, const Values &carried, mlir::Type element);
Values encodeFloats(Emitter &emit, const Values &values, mlir::Type element);

// Returns the types of the `base` and the `start` that a reference becomes.
llvm::SmallVector<mlir::Type> partTypesOfReference(mlir::Value ref);
// The first points to the element `position` places after the start. The second adds the swizzle.
mlir::Value linearPointer(Emitter &emit, const Reference &ref, mlir::Value position = {});
mlir::Value swizzled(Emitter &emit, const Reference &ref, mlir::Value pointer);
// A block's number in its cluster. A null coordinate is this block's own.
mlir::Value rankInCluster(Emitter &emit, std::array<mlir::Value, 3> coordinates);
// Returns the address of the same place in the shared memory of the block with this rank.
mlir::Value addressInBlock(Emitter &emit, mlir::Value pointer, mlir::Value rank);

// Whether this thread is the first of those that hold the same elements.
mlir::Value isFirstHolder(Emitter &emit, const ThreadLayout &layout);
// These load and store what one thread holds, and do not wait for the other threads.
mlir::Value loadElement(Emitter &emit, const Reference &ref, mlir::Value position,
                        mlir::Type element);
void storeElement(Emitter &emit, const Reference &ref, mlir::Value position, mlir::Value value);
Values loadTile(Emitter &emit, const Reference &ref, const ThreadLayout &layout,
                mlir::Type element);
void storeTile(Emitter &emit, const Reference &ref, const Tile &tile);
// These two go through shared memory, unless each thread already holds what it needs. `elements` is
// the size of the tile that they are given.
Tile selectElements(Emitter &emit, const Tile &base, int64_t elements, const Selection &selection,
                    const ThreadLayout &layout);
Tile relayout(Emitter &emit, const Tile &tile, int64_t elements, const ThreadLayout &layout);
// Returns the indices of a gather as i32. A thread holds all of a vector that is its own.
Tile rowIndices(Emitter &emit, mlir::Value indices);
// Lowers an `async_load` with no barrier. Each thread copies its part by `cp.async`.
mlir::LogicalResult lowerLoadByThreads(Emitter &emit, AsyncLoadOp op);

} // namespace tilewire::mosaic

#endif // TILEWIRE_COMPILER_CONVERSION_MOSAICTONVVM_EMITTER_H
