#include "compiler/Target/MosaicPTX/TensorMemory.h"

#include "compiler/Dialect/MosaicGPU/MosaicGPU.h"
#include "compiler/Target/MosaicPTX/Layouts.h"
#include "compiler/Target/MosaicPTX/View.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Interfaces/ViewLikeInterface.h"
#include "llvm/ADT/EquivalenceClasses.h"
#include "llvm/ADT/SetVector.h"

#include <numeric>

using namespace mlir;

namespace tilewire::mosaic::ptx {
namespace {

// Of the columns at which the tensor core starts to read or write.
constexpr int64_t kColumnAlignment = 4;

// A layout, before it meets a shape. Views of one buffer share it.
using Arrangement = std::function<llvm::Expected<Fragments>(ArrayRef<int64_t>)>;

Arrangement arrangementOf(TiledLayout layout) {
  return [layout = std::move(layout)](ArrayRef<int64_t> shape) { return layout.apply(shape); };
}

MemRefType matrixOf(Value ref) { return cast<MemRefType>(ref.getType()); }
int64_t packingOf(Value ref) {
  return std::max<int64_t>(kCellBits / storageBits(matrixOf(ref).getElementType()), 1);
}
int64_t columnsOf(TmemAllocOp op) {
  return llvm::PowerOf2Ceil(std::max(op.getType().getDimSize(1) / op.getPacking(), kLanes));
}
bool isSubview(Operation *op) {
  return op != nullptr && op->getName().getStringRef() == "memref.subview";
}

llvm::Expected<TensorLayout> arrange(const Arrangement &arrangement, Value ref) {
  const MemRefType type = matrixOf(ref);
  return TensorLayout::of(arrangement(type.getShape()), type.getShape(),
                          storageBits(type.getElementType()));
}

bool isArrangedAs(const TensorLayout &layout, const TiledLayout &named) {
  return llvm::expectedToOptional(
             TensorLayout::of(named.apply(layout.shape), layout.shape, layout.bits)) == layout;
}

class TensorInference {
public:
  explicit TensorInference(const Kernel &kernel) : kernel(kernel) {}

  FailureOr<TensorMemory> run() {
    const auto forEachOp = [&](auto visit) {
      return !kernel.body
                  ->walk<WalkOrder::PreOrder>(
                      [&](Operation *op) { return WalkResult((this->*visit)(op)); })
                  .wasInterrupted();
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
    return std::move(result);
  }

private:
  struct Choice {
    Arrangement arrangement;
    Operation *demandedBy;
  };

  void flow(Value from, Value to) {
    if (!to || !isInTensorMemory(from))
      return;
    classes.unionSets(from, to);
    sources[to].push_back(from);
  }

  // JAX slices one buffer again wherever it is used.
  static bool areTwins(Value first, Value second) {
    auto a = first.getDefiningOp<SliceTmemOp>();
    auto b = second.getDefiningOp<SliceTmemOp>();
    return a && b && a.getOffset() == b.getOffset() && a.getAliasId() == b.getAliasId() &&
           a.getType() == b.getType();
  }

  LogicalResult connect(Operation *op) {
    SmallVector<Value> made(op->getResults());
    for (Region &region : op->getRegions())
      llvm::append_range(made, region.getArguments());
    llvm::erase_if(made, std::not_fn(isInTensorMemory));
    if (made.empty() && llvm::none_of(op->getOperands(), isInTensorMemory))
      return success();
    const StringRef name = op->getName().getStringRef();
    const bool isView =
        isa<TmemLayoutCastOp, arith::SelectOp>(op) || isSubview(op) || name == "memref.cast";
    if (!isView && !name.contains("tmem") && !name.starts_with("scf.") &&
        !isa<Tcgen05MmaOp, WarpMapOp, OptimizationBarrierOp, PrintLayoutOp>(op))
      return op->emitOpError("cannot work on tensor memory");
    for (const Value ref : made) {
      if (matrixOf(ref).getRank() != 2 ||
          matrixOf(ref).getNumElements() / packingOf(ref) > kThreads * kTensorMemoryColumns)
        return op->emitOpError() << "makes " << ref.getType()
                                 << ", which is not a matrix that fits in tensor memory";
      for (const Value earlier : references)
        if (areTwins(earlier, ref) && cast<SliceTmemOp>(op).getAliasId())
          classes.unionSets(earlier, ref);
      classes.insert(ref);
      references.push_back(ref);
    }
    for (OpOperand &operand : op->getOpOperands())
      flow(operand.get(), isView ? op->getResult(0) : destinationOf(operand));
    if (auto loop = dyn_cast<scf::ForOp>(op)) {
      for (const auto [inside, after] : llvm::zip(loop.getRegionIterArgs(), loop.getResults())) {
        flow(inside, after);
        flow(after, inside);
      }
    }
    if (auto loop = dyn_cast<scf::WhileOp>(op))
      for (const auto [inside, after] : llvm::zip(loop.getAfterArguments(), loop.getResults()))
        flow(after, inside);
    return success();
  }

  LogicalResult verifyPairing(Operation *op) {
    const auto collective = op->getAttrOfType<BoolAttr>("collective");
    const StringRef name = op->getName().getStringRef();
    if (!collective || (!name.contains("tmem") && !name.contains("tcgen05")))
      return success();
    if (firstToSay == nullptr) {
      firstToSay = op;
      result.isPaired = collective.getValue();
    }
    if (const int64_t blocks = kernel.cluster[0] * kernel.cluster[1] * kernel.cluster[2];
        collective.getValue() && blocks % 2 != 0)
      return op->emitOpError() << "is for a pair of blocks, but the cluster has " << blocks;
    if (collective.getValue() == result.isPaired)
      return success();
    InFlightDiagnostic error = op->emitOpError(
        "must agree on `collective` with all of the kernel's operations on tensor memory");
    error.attachNote(firstToSay->getLoc()) << "'" << firstToSay->getName() << "' differs";
    return error;
  }

  static LogicalResult cannotArrange(InFlightDiagnostic error, Value ref, llvm::Error cause) {
    return error << "cannot lay out " << ref.getType() << ": " << llvm::toString(std::move(cause));
  }

  LogicalResult demand(Operation *op, Value ref, const Arrangement &arrangement) {
    llvm::Expected<TensorLayout> wanted = arrange(arrangement, ref);
    if (!wanted)
      return cannotArrange(op->emitOpError(), ref, wanted.takeError());
    const Choice &choice =
        choices.try_emplace(classes.getLeaderValue(ref), Choice{arrangement, op}).first->second;
    const std::optional<TensorLayout> given =
        llvm::expectedToOptional(arrange(choice.arrangement, ref));
    if (given == *wanted)
      return success();
    InFlightDiagnostic error = op->emitOpError() << "needs the layout " << wanted->describe()
                                                 << " for tensor memory that already has another";
    error.attachNote(choice.demandedBy->getLoc())
        << "'" << choice.demandedBy->getName() << "' gives it "
        << (given ? "the layout " + given->describe() : "one whose tiles this view would cut");
    return error;
  }

  LogicalResult demand(Operation *op, Value ref, TiledLayout layout) {
    return ref ? demand(op, ref, arrangementOf(std::move(layout))) : success();
  }

  LogicalResult demandScales(Operation *op, Value ref) {
    if (ref && matrixOf(ref).getDimSize(0) % kThreads != 0)
      return op->emitOpError() << "needs scales for a multiple of 128 rows, not " << ref.getType();
    return ref ? demand(op, ref, tensor_layouts::scales(matrixOf(ref).getDimSize(0))) : success();
  }

  LogicalResult demandForProduct(Tcgen05MmaOp op) {
    const ArrayRef<int64_t> shape = op.getAccumulator().getType().getShape();
    const bool isHalf = shape[0] == kThreads / 2;
    if (!isHalf && shape[0] % kThreads != 0)
      return op.emitOpError() << "needs 64 rows or a multiple of 128, not " << shape[0];
    if (isHalf && (op.getAScale() || op.getASparseMetadata()))
      return op.emitOpError("with scales or sparsity needs a multiple of 128 rows, not 64");
    using namespace tensor_layouts;
    const Value a = isInTensorMemory(op.getA()) ? op.getA() : Value();
    return success(succeeded(demand(op, op.getAccumulator(),
                                    isHalf ? halves(shape[1], 1, result.isPaired) : rows(1))) &&
                   succeeded(demand(op, a, isHalf ? repeatedRows(2, result.isPaired) : rows(2))) &&
                   succeeded(demandScales(op, op.getAScale())) &&
                   succeeded(demandScales(op, op.getBScale())) &&
                   succeeded(demand(op, op.getASparseMetadata(), sparsity())));
  }

  // JAX states the layout of 128 rows of scales for more rows too, and means the tensor core's.
  LogicalResult demandAsStated(TmemLayoutCastOp op) {
    const Arrangement stated = [layout = op.getNewLayout()](ArrayRef<int64_t> shape) {
      return applyLayout(layout, shape);
    };
    const std::optional<TensorLayout> layout = llvm::expectedToOptional(arrange(stated, op));
    return layout && layout->bits == 8 && isArrangedAs(*layout, tensor_layouts::scales(kThreads))
               ? demandScales(op, op)
               : demand(op, op, stated);
  }

  LogicalResult readDemands(Operation *op) {
    if (auto product = dyn_cast<Tcgen05MmaOp>(op))
      return demandForProduct(product);
    if (auto cast = dyn_cast<TmemLayoutCastOp>(op))
      return demandAsStated(cast);
    if (isa<AsyncStoreSmemToTmemOp>(op))
      return demand(op, op->getOperand(1), tensor_layouts::rows(packingOf(op->getOperand(1))));
    if (isa<AsyncStoreScalesSmemToTmemOp>(op))
      return demandScales(op, op->getOperand(1));
    if (isa<AsyncStoreSparseMetadataSmemToTmemOp>(op))
      return demand(op, op->getOperand(1), tensor_layouts::sparsity());
    return success();
  }

  // A slice is packed if it can be, so that it never overlaps more than was meant.
  Arrangement defaultFor(Value buffer) const {
    for (const Value other : references)
      if (const auto found = choices.find(classes.getLeaderValue(other));
          found != choices.end() && areTwins(other, buffer))
        return found->second.arrangement;
    const int64_t columns = matrixOf(buffer).getDimSize(1);
    auto allocation = buffer.getDefiningOp<TmemAllocOp>();
    const int64_t packing =
        allocation ? allocation.getPacking() : std::gcd(packingOf(buffer), columns);
    return arrangementOf(matrixOf(buffer).getDimSize(0) == kThreads / 2
                             ? tensor_layouts::halves(columns, packing, result.isPaired)
                             : tensor_layouts::rows(packing));
  }

  // A buffer comes before its views.
  LogicalResult settle(Value ref) {
    const Value leader = classes.getLeaderValue(ref);
    if (!choices.contains(leader)) {
      Arrangement arrangement = defaultFor(ref);
      choices[leader] = {std::move(arrangement), nullptr};
    }
    llvm::Expected<TensorLayout> layout = arrange(choices[leader].arrangement, ref);
    if (!layout)
      return cannotArrange(emitError(ref.getLoc()), ref, layout.takeError());
    result.layouts.try_emplace(ref, std::move(*layout));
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
  std::optional<std::vector<int64_t>> startsOf(Operation *subview, int axis) const {
    const TensorLayout &whole = result.layouts.at(subview->getOperand(0));
    const TensorLayout &part = result.layouts.at(subview->getResult(0));
    const auto placeIn = [&](const TensorLayout &layout, int64_t index) {
      return axis == 0 ? layout.placeOf(index, 0) : layout.placeOf(0, index);
    };
    auto view = cast<OffsetSizeAndStrideOpInterface>(subview);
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
        if (isSubview(origin.getDefiningOp()))
          for (const int64_t start :
               startsOf(origin.getDefiningOp(), axis).value_or(std::vector<int64_t>()))
            if (start % kColumnAlignment != 0)
              return op->emitOpError() << "needs tensor memory that starts at a multiple of 4 "
                                          "columns. If it does, say so with `assume_multiple`.";
    return success();
  }

  // An offset that shows only at run time counts as the least that it can be, and a reference that
  // a loop or a branch chooses, as the first of a whole tensor memory.
  LogicalResult verifyRoom(Operation *op) const {
    int64_t end = result.layouts.at(op->getResult(0)).columns();
    Operation *maker = op;
    while (isa_and_present<SliceTmemOp, TmemLayoutCastOp, ViewLikeOpInterface>(maker)) {
      if (auto slice = dyn_cast<SliceTmemOp>(maker))
        end += slice.getOffset();
      if (isSubview(maker))
        end += startsOf(maker, 0)->front() + startsOf(maker, 1)->front();
      maker = maker->getOperand(0).getDefiningOp();
    }
    const int64_t room = isa_and_present<TmemAllocOp>(maker) ? columnsOf(cast<TmemAllocOp>(maker))
                                                             : kTensorMemoryColumns;
    if (end <= room)
      return success();
    return op->emitOpError() << "reaches column " << end << " in the layout "
                             << result.layouts.at(op->getResult(0)).describe()
                             << ", but its allocation has " << room;
  }

  LogicalResult verifyAllocation(TmemAllocOp op) {
    const int64_t columns = columnsOf(op);
    const auto surelyFollows = [&](Operation *earlier) {
      return earlier->getBlock()->findAncestorOpInBlock(*op) != nullptr;
    };
    if (llvm::any_of(relinquished, surelyFollows))
      return op.emitOpError("comes after the block has relinquished its permit to allocate");
    for (Operation *earlier : allocations)
      if (surelyFollows(earlier) && result.columns[earlier] < columns)
        return op.emitOpError() << "takes " << columns << " columns after an allocation of "
                                << result.columns[earlier]
                                << ", but the GPU needs the larger to come first";
    allocations.push_back(op);
    result.columns[op] = columns;
    return verifyRoom(op);
  }

  LogicalResult verifyRelease(TmemDeallocOp op) {
    for (const Value origin : originsOf(op.getTmemRef())) {
      Operation *maker = origin.getDefiningOp();
      if (isSubview(maker) || isa_and_present<SliceTmemOp>(maker))
        return op.emitOpError("needs what `tmem_alloc` returned, and not a part of it");
      if (!isa_and_present<TmemAllocOp>(maker))
        continue;
      freed.insert(maker);
      const int64_t columns = columnsOf(cast<TmemAllocOp>(maker));
      if (result.columns.try_emplace(op, columns).first->second != columns)
        return op.emitOpError("may free allocations of different sizes");
    }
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
      const TensorLayout &layout = result.layouts.at(ref);
      if (isSubview(op) && (!startsOf(op, 0) || !startsOf(op, 1)))
        return op->emitOpError() << "must take whole, consecutive columns of tensor memory, whose "
                                    "layout is "
                                 << layout.describe()
                                 << ". If it does, say so with `assume_multiple`.";
      if (isa<AsyncLoadTmemOp, AsyncStoreTmemOp>(op) && layout.bits == 2 &&
          isArrangedAs(layout, tensor_layouts::sparsity()))
        return op->emitOpError("cannot reach sparse metadata, which must come from shared memory");
      if (op->hasAttr("collective") && failed(verifyAligned(op, ref)))
        return failure();
    }
    return success();
  }

  const Kernel &kernel;
  TensorMemory result;
  // In the order of the text.
  std::vector<Value> references;
  std::vector<Operation *> allocations, relinquished;
  DenseSet<Operation *> freed;
  Operation *firstToSay = nullptr;
  llvm::EquivalenceClasses<Value> classes;
  DenseMap<Value, SmallVector<Value, 2>> sources;
  DenseMap<Value, Choice> choices;
};

} // namespace

bool isInTensorMemory(Value value) { return spaceOf(value.getType()) == Space::Tensor; }

FailureOr<TensorMemory> inferTensorMemory(const Kernel &kernel) {
  return TensorInference(kernel).run();
}

} // namespace tilewire::mosaic::ptx
