// Gives every reference to tensor memory a layout, and checks what the hardware demands of its
// allocations and views. Products, copies from shared memory and `tmem_layout_cast` demand layouts.
// Views, loops and branches pass them on, and `slice_tmem` starts afresh.

#include "compiler/Dialect/MosaicGPU/Analysis/Relations.h"
#include "compiler/Dialect/MosaicGPU/Analysis/View.h"
#include "compiler/Dialect/MosaicGPU/Transforms/Passes.h"

#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "llvm/ADT/EquivalenceClasses.h"
#include "llvm/ADT/SetVector.h"

using namespace mlir;

namespace tilewire::mosaic {
namespace {

// The tensor core starts to read or write only at multiples of this many columns.
constexpr int64_t kColumnAlignment = 4;

int64_t packingOf(Value ref) { return std::max<int64_t>(kCellBits / bitsOf(ref), 1); }

llvm::Expected<TensorLayout> arrange(const TiledLayout &tiled, Value ref) {
  return TensorLayout::of(tiled.apply(shapeOf(ref)), shapeOf(ref), bitsOf(ref));
}

bool isArrangedAs(Value ref, const TensorLayout &layout, const TiledLayout &named) {
  return llvm::expectedToOptional(arrange(named, ref)) == layout;
}

LogicalResult cannotArrange(InFlightDiagnostic error, Value ref, llvm::Error cause) {
  return error << "cannot lay out " << ref.getType() << ": " << llvm::toString(std::move(cause));
}

class TensorInference {
public:
  explicit TensorInference(const Kernel &kernel) : kernel(kernel) {}

  LogicalResult run() {
    const auto forEachOp = [&](auto visit) {
      return succeeded(
          kernel.forEachOp([&](Operation *op) { return (this->*visit)(op); }, WalkOrder::PreOrder));
    };
    if (!forEachOp(&TensorInference::connect) || !forEachOp(&TensorInference::verifyPairing) ||
        !forEachOp(&TensorInference::readDemands) ||
        !llvm::all_of(references, [&](Value ref) { return succeeded(settle(ref)); }) ||
        !forEachOp(&TensorInference::verifyUse))
      return failure();
    for (Operation *allocation : allocations)
      if (!freed.contains(allocation))
        return allocation->emitOpError("is never freed, which the GPU does not allow. Add a "
                                       "`tmem_dealloc`.");
    if (isPaired)
      kernel.function->setAttr(kPairedAttr, UnitAttr::get(kernel.function->getContext()));
    return success();
  }

private:
  struct Choice {
    // Views of one buffer share it, and each applies it to its own shape.
    TiledLayout tiled;
    Operation *demandedBy;
  };

  void flow(Value from, Value to) {
    if (!to || !isInTensorMemory(from))
      return;
    classes.unionSets(from, to);
    sources[to].push_back(from);
  }

  // JAX slices one buffer again wherever it is used.
  static bool isSameSlice(Value first, Value second) {
    auto a = first.getDefiningOp<SliceTmemOp>();
    auto b = second.getDefiningOp<SliceTmemOp>();
    return a && b && a.getOffset() == b.getOffset() && a.getAliasId() == b.getAliasId() &&
           a.getType() == b.getType();
  }

  LogicalResult connect(Operation *op) {
    SmallVector<Value> made = valuesDefinedBy(op);
    llvm::erase_if(made, std::not_fn(isInTensorMemory));
    if (made.empty() && llvm::none_of(op->getOperands(), isInTensorMemory))
      return success();
    const bool isView =
        isa<TmemLayoutCastOp, arith::SelectOp, memref::SubViewOp, memref::CastOp>(op);
    if (!isView && !worksOnTensorMemory(op) && !isa<scf::SCFDialect>(op->getDialect()) &&
        !isa<WarpMapOp, OptimizationBarrierOp, PrintLayoutOp>(op))
      return op->emitOpError("cannot work on tensor memory");
    for (const Value ref : made) {
      if (shapeOf(ref).size() != 2 ||
          elementsOf(ref) / packingOf(ref) > kThreads * kTensorMemoryColumns)
        return op->emitOpError() << "makes " << ref.getType()
                                 << ", which is not a matrix that fits in tensor memory";
      for (const Value earlier : references)
        if (isSameSlice(earlier, ref) && cast<SliceTmemOp>(op).getAliasId())
          classes.unionSets(earlier, ref);
      classes.insert(ref);
      references.push_back(ref);
    }
    for (OpOperand &operand : op->getOpOperands())
      flow(operand.get(), isView ? op->getResult(0) : destinationOf(operand));
    for (const auto [inside, after] : llvm::zip(argumentsTiedToResults(op), op->getResults())) {
      flow(inside, after);
      flow(after, inside);
    }
    return success();
  }

  LogicalResult verifyPairing(Operation *op) {
    const auto collective = op->getAttrOfType<BoolAttr>("collective");
    if (!collective || !worksOnTensorMemory(op))
      return success();
    if (firstToSay == nullptr) {
      firstToSay = op;
      isPaired = collective.getValue();
    }
    if (collective.getValue() && kernel.blocksInCluster() % 2 != 0)
      return op->emitOpError() << "is for a pair of blocks, but the cluster has "
                               << kernel.blocksInCluster();
    if (collective.getValue() == isPaired)
      return success();
    InFlightDiagnostic error = op->emitOpError(
        "must agree on `collective` with all of the kernel's operations on tensor memory");
    error.attachNote(firstToSay->getLoc()) << "'" << firstToSay->getName() << "' differs";
    return error;
  }

  LogicalResult demand(Operation *op, Value ref, const TiledLayout &tiled) {
    if (!ref)
      return success();
    llvm::Expected<TensorLayout> wanted = arrange(tiled, ref);
    if (!wanted)
      return cannotArrange(op->emitOpError(), ref, wanted.takeError());
    const Choice &choice =
        choices.try_emplace(classes.getLeaderValue(ref), Choice{tiled, op}).first->second;
    const std::optional<TensorLayout> given = llvm::expectedToOptional(arrange(choice.tiled, ref));
    if (given == *wanted)
      return success();
    InFlightDiagnostic error = op->emitOpError() << "needs the layout " << wanted->describe()
                                                 << " for tensor memory that already has another";
    error.attachNote(choice.demandedBy->getLoc())
        << "'" << choice.demandedBy->getName() << "' gives it "
        << (given ? "the layout " + given->describe() : "one whose tiles this view would cut");
    return error;
  }

  LogicalResult demandScales(Operation *op, Value ref, bool areHalved = false) {
    if (ref && areHalved && shapeOf(ref)[0] != 2 * kThreads)
      return op->emitOpError() << "has 64 rows in each block, and so needs scales of `b` that are "
                                  "padded to 256 rows, not "
                               << ref.getType();
    if (areHalved)
      return demand(op, ref, tensor_layouts::halvedScales());
    if (ref && shapeOf(ref)[0] % kThreads != 0)
      return op->emitOpError() << "needs scales for a multiple of 128 rows, not " << ref.getType();
    return ref ? demand(op, ref, tensor_layouts::scales(shapeOf(ref)[0])) : success();
  }

  LogicalResult demandForProduct(Tcgen05MmaOp op) {
    const ArrayRef<int64_t> shape = op.getAccumulator().getType().getShape();
    const bool isHalf = shape[0] == kThreads / 2;
    if (!isHalf && shape[0] % kThreads != 0)
      return op.emitOpError() << "needs 64 rows or a multiple of 128, not " << shape[0];
    if (isHalf && op.getASparseMetadata())
      return op.emitOpError("with sparsity needs a multiple of 128 rows, not 64");
    if (isHalf && op.getAScale() && !isPaired)
      return op.emitOpError("with scales needs a multiple of 128 rows, not 64, unless it is for a "
                            "pair of blocks");
    using namespace tensor_layouts;
    const Value a = isInTensorMemory(op.getA()) ? op.getA() : Value();
    const int64_t packing = a ? 32 / bitsOf(a) : 2;
    return success(
        succeeded(
            demand(op, op.getAccumulator(), isHalf ? halves(shape[1], 1, isPaired) : rows(1))) &&
        succeeded(demand(op, a, isHalf ? repeatedRows(packing, isPaired) : rows(packing))) &&
        succeeded(demandScales(op, op.getAScale())) &&
        succeeded(demandScales(op, op.getBScale(), isHalf)) &&
        succeeded(demand(op, op.getASparseMetadata(), sparsity())));
  }

  // JAX states the layout of 128 rows of scales for more rows too, and that of halved scales with
  // the warps in another order. Both times it means the tensor core's.
  LogicalResult demandAsStated(TmemLayoutCastOp op) {
    const TiledLayout stated = toTiledLayout(op.getNewLayout());
    const std::optional<TensorLayout> layout = llvm::expectedToOptional(arrange(stated, op));
    TiledLayout halved = tensor_layouts::halvedScales();
    std::ranges::reverse(halved.warpDims);
    const bool hasBytes = layout && layout->bits == 8;
    if (hasBytes && isArrangedAs(op, *layout, tensor_layouts::scales(kThreads)))
      return demandScales(op, op);
    if (hasBytes && isArrangedAs(op, *layout, halved))
      return demandScales(op, op, true);
    return demand(op, op, stated);
  }

  LogicalResult readDemands(Operation *op) {
    if (auto product = dyn_cast<Tcgen05MmaOp>(op))
      return demandForProduct(product);
    if (auto cast = dyn_cast<TmemLayoutCastOp>(op))
      return demandAsStated(cast);
    if (isa<AsyncStoreSmemToTmemOp>(op))
      return demand(op, op->getOperand(1), tensor_layouts::rows(packingOf(op->getOperand(1))));
    if (isa<AsyncStoreScalesSmemToTmemOp>(op))
      return demandScales(op, op->getOperand(1), shapeOf(op->getOperand(0))[2] == 2 * kLanes);
    if (isa<AsyncStoreSparseMetadataSmemToTmemOp>(op))
      return demand(op, op->getOperand(1), tensor_layouts::sparsity());
    return success();
  }

  TiledLayout defaultFor(Value buffer) const {
    for (const Value other : references)
      if (const auto found = choices.find(classes.getLeaderValue(other));
          found != choices.end() && isSameSlice(other, buffer))
        return found->second.tiled;
    const int64_t packing = defaultPacking(buffer);
    return shapeOf(buffer)[0] == kThreads / 2
               ? tensor_layouts::halves(shapeOf(buffer)[1], packing, isPaired)
               : tensor_layouts::rows(packing);
  }

  // A buffer comes before its views.
  LogicalResult settle(Value ref) {
    const Value leader = classes.getLeaderValue(ref);
    if (!choices.contains(leader))
      choices.insert({leader, {defaultFor(ref), nullptr}});
    llvm::Expected<TensorLayout> layout = arrange(choices[leader].tiled, ref);
    if (!layout)
      return cannotArrange(emitError(ref.getLoc()), ref, layout.takeError());
    setTensorLayout(ref, layout->fragments);
    return success();
  }

  // Everything that the reference may have come from, and itself.
  SetVector<Value> originsOf(Value ref) const {
    SetVector<Value> origins;
    origins.insert(ref);
    // NOLINTNEXTLINE(modernize-loop-convert): the set grows.
    for (size_t next = 0; next < origins.size(); ++next) {
      origins.insert_range(sources.lookup(origins[next]));
      if (auto slice = origins[next].getDefiningOp<SliceTmemOp>())
        origins.insert(slice.getSource());
    }
    return origins;
  }

  // The columns, from its source's first, at which a subview may start along one axis. It must lie
  // there as it does at column 0.
  static std::optional<std::vector<int64_t>> startsOf(memref::SubViewOp view, int axis) {
    const TensorLayout whole = tensorLayoutOf(view.getSource());
    const TensorLayout part = tensorLayoutOf(view);
    const auto placeIn = [&](const TensorLayout &layout, int64_t index) {
      return axis == 0 ? layout.placeOf(index, 0) : layout.placeOf(0, index);
    };
    const OpFoldResult offset = view.getMixedOffsets()[axis];
    auto converted =
        isa<Value>(offset) ? cast<Value>(offset).getDefiningOp<arith::IndexCastOp>() : nullptr;
    const std::optional<int64_t> constant =
        getConstantIntValue(converted ? OpFoldResult(converted.getIn()) : offset);
    const int64_t last = whole.shape[axis] - part.shape[axis];
    if (!view.hasUnitStride() || constant.value_or(0) < 0 || constant.value_or(0) > last)
      return std::nullopt;
    std::vector<int64_t> starts;
    for (int64_t start = constant.value_or(0); start <= constant.value_or(last);
         start += constant ? 1 : knownMultiple(cast<Value>(offset))) {
      const int64_t first = placeIn(whole, start);
      for (int64_t index = 0; index < part.shape[axis]; ++index)
        if (first % whole.placesInColumn() != 0 ||
            placeIn(whole, start + index) != first + placeIn(part, index))
          return std::nullopt;
      starts.push_back(first / whole.placesInColumn());
    }
    return starts;
  }

  LogicalResult verifyAligned(Operation *op, Value ref) const {
    for (const Value origin : originsOf(ref))
      for (const int axis : {0, 1})
        if (auto view = origin.getDefiningOp<memref::SubViewOp>())
          for (const int64_t start : startsOf(view, axis).value_or(std::vector<int64_t>()))
            if (start % kColumnAlignment != 0)
              return op->emitOpError() << "needs tensor memory that starts at a multiple of 4 "
                                          "columns. If it does, say so with `assume_multiple`.";
    return success();
  }

  // An offset that shows only at run time counts as the least that it can be, and a reference that
  // a loop or a branch chooses, as the first of a whole tensor memory.
  static LogicalResult verifyRoom(Operation *op) {
    int64_t end = tensorLayoutOf(op->getResult(0)).columns();
    Operation *maker = op;
    while (isa_and_present<SliceTmemOp, TmemLayoutCastOp, ViewLikeOpInterface>(maker)) {
      if (auto slice = dyn_cast<SliceTmemOp>(maker))
        end += slice.getOffset();
      if (auto view = dyn_cast<memref::SubViewOp>(maker))
        end += startsOf(view, 0)->front() + startsOf(view, 1)->front();
      maker = maker->getOperand(0).getDefiningOp();
    }
    const int64_t room = isa_and_present<TmemAllocOp>(maker) ? cast<TmemAllocOp>(maker).getColumns()
                                                             : kTensorMemoryColumns;
    if (end <= room)
      return success();
    return op->emitOpError() << "reaches column " << end << " in the layout "
                             << tensorLayoutOf(op->getResult(0)).describe()
                             << ", but its allocation has " << room;
  }

  LogicalResult verifyAllocation(TmemAllocOp op) {
    const int64_t columns = op.getColumns();
    const auto surelyFollows = [&](Operation *earlier) {
      return earlier->getBlock()->findAncestorOpInBlock(*op) != nullptr;
    };
    if (llvm::any_of(relinquished, surelyFollows))
      return op.emitOpError("comes after the block has relinquished its permit to allocate");
    for (TmemAllocOp earlier : allocations)
      if (surelyFollows(earlier) && earlier.getColumns() < columns)
        return op.emitOpError() << "takes " << columns << " columns after an allocation of "
                                << earlier.getColumns()
                                << ", but the GPU needs the larger to come first";
    allocations.push_back(op);
    return verifyRoom(op);
  }

  LogicalResult verifyRelease(TmemDeallocOp op) {
    int64_t size = 0;
    for (const Value origin : originsOf(op.getTmemRef())) {
      Operation *maker = origin.getDefiningOp();
      if (isa_and_present<memref::SubViewOp, SliceTmemOp>(maker))
        return op.emitOpError("needs what `tmem_alloc` returned, and not a part of it");
      if (!isa_and_present<TmemAllocOp>(maker))
        continue;
      freed.insert(maker);
      const int64_t columns = cast<TmemAllocOp>(maker).getColumns();
      if (size != 0 && size != columns)
        return op.emitOpError("may free allocations of different sizes");
      size = columns;
    }
    op->setAttr(kColumnsAttr, Builder(op).getI64IntegerAttr(size));
    return success();
  }

  LogicalResult verifyUse(Operation *op) {
    if (isa<TmemAllocOp, TmemDeallocOp, TmemRelinquishAllocPermitOp>(op) &&
        op->getParentOfType<WarpMapOp>())
      return op->emitOpError("is for the whole block, and cannot be inside `warp_map`");
    if (isa<TmemRelinquishAllocPermitOp>(op))
      relinquished.push_back(op);
    if (auto allocation = dyn_cast<TmemAllocOp>(op))
      return verifyAllocation(allocation);
    if (auto release = dyn_cast<TmemDeallocOp>(op))
      return verifyRelease(release);
    if (isa<SliceTmemOp>(op))
      return success(succeeded(verifyAligned(op, op->getOperand(0))) && succeeded(verifyRoom(op)));
    for (const Value ref : llvm::make_filter_range(op->getOperands(), isInTensorMemory)) {
      const TensorLayout layout = tensorLayoutOf(ref);
      if (auto view = dyn_cast<memref::SubViewOp>(op);
          view && (!startsOf(view, 0) || !startsOf(view, 1)))
        return op->emitOpError() << "must take whole, consecutive columns of tensor memory, whose "
                                    "layout is "
                                 << layout.describe()
                                 << ". If it does, say so with `assume_multiple`.";
      if (isa<AsyncLoadTmemOp, AsyncStoreTmemOp>(op) && layout.bits == 2 &&
          isArrangedAs(ref, layout, tensor_layouts::sparsity()))
        return op->emitOpError("cannot reach sparse metadata, which must come from shared memory");
      if (op->hasAttr("collective") && failed(verifyAligned(op, ref)))
        return failure();
    }
    return success();
  }

  const Kernel &kernel;
  // Whether blocks work in pairs. That holds for all of a kernel's operations or for none.
  bool isPaired = false;
  // The references to tensor memory, in the order in which the kernel defines them.
  std::vector<Value> references;
  std::vector<TmemAllocOp> allocations;
  std::vector<Operation *> relinquished;
  DenseSet<Operation *> freed;
  Operation *firstToSay = nullptr;
  llvm::EquivalenceClasses<Value> classes;
  DenseMap<Value, SmallVector<Value, 2>> sources;
  DenseMap<Value, Choice> choices;
};

} // namespace

#define GEN_PASS_DEF_INFERTENSORLAYOUTS
#include "compiler/Dialect/MosaicGPU/Transforms/Passes.h.inc"

struct InferTensorLayouts : impl::InferTensorLayoutsBase<InferTensorLayouts> {
  LogicalResult runOnKernel(const Kernel &kernel) override { return TensorInference(kernel).run(); }
};

} // namespace tilewire::mosaic
