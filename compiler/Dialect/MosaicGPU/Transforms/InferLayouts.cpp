// Gives every vector of the warpgroup a layout. Products, `layout_cast` and `custom_primitive`
// demand layouts, and the loads and stores of tensor memory one of a few. Elementwise operations,
// loops and branches pass them on unchanged, and there two demands can conflict. Operations that
// move elements pass on whichever layout makes them free. Nothing here depends on which GPU it is.

#include "compiler/Dialect/MosaicGPU/Analysis/Relations.h"
#include "compiler/Dialect/MosaicGPU/Transforms/Passes.h"

#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/Matchers.h"
#include "llvm/ADT/EquivalenceClasses.h"
#include "llvm/ADT/MapVector.h"
#include "llvm/ADT/StringExtras.h"

#include <map>

using namespace mlir;

namespace tilewire::mosaic {
namespace {

// Far more than a thread's registers, since in some of Pallas's layouts each thread holds a whole
// tile. Beyond this a kernel would compile for minutes.
constexpr int64_t kMaxHeld = 8192;

class Inference {
public:
  LogicalResult run(const Kernel &kernel) {
    kernel.body->walk<WalkOrder::PreOrder>([&](Operation *op) { connect(op); });
    // Reference execution moves a vector of any layout to and from tensor memory.
    if (failed(kernel.forEachOp([&](Operation *op) { return readDemands(op); })) ||
        (kernel.target() != "cpu" &&
         failed(kernel.forEachOp([&](Operation *op) { return readOptions(op); }))))
      return failure();
    spread();
    for (const auto &[tile, allowed] : options)
      if (choose(tile, allowed.front().layout))
        spread();
    Builder builder(kernel.function);
    for (const Value tile : llvm::make_second_range(tiles)) {
      if (find(tile) == nullptr) {
        choose(tile, ThreadLayout::coalesced(shapeOf(tile), bitsOf(tile) / 8));
        spread();
      }
      const ThreadLayout layout = *find(tile);
      const int64_t held = elementsOf(tile) >> (kThreadBits - llvm::count(layout.strides, 0));
      if (held > kMaxHeld && kernel.target() != "cpu")
        return emitError(tile.getLoc()) << tile.getType() << " gives each thread " << held
                                        << " elements, and at most " << kMaxHeld << " are allowed";
      annotate(tile, kLayoutsAttr,
               builder.getAttr<ThreadLayoutAttr>(builder.getDenseI64ArrayAttr(layout.strides)));
    }
    for (const Value splat : splats)
      annotate(splat, kLayoutsAttr,
               builder.getAttr<SplatFragmentsAttr>(builder.getDenseI64ArrayAttr(shapeOf(splat))));
    return success();
  }

private:
  struct Choice {
    bool operator==(const ThreadLayout &other) const { return layout == other; }

    ThreadLayout layout;
    Operation *demandedBy = nullptr;
  };

  bool needsLayout(Value value) const { return value && isTile(value) && !isSplat(value); }
  bool isSplat(Value value) const { return value && splats.contains(value); }

  const ThreadLayout *find(Value tile) {
    const auto found = choices.find(classes.getLeaderValue(tile));
    return found == choices.end() ? nullptr : &found->second.layout;
  }

  bool choose(Value tile, const std::optional<ThreadLayout> &layout) {
    const Value leader = classes.getLeaderValue(tile);
    const auto *allowed = options.find(leader);
    return layout && (allowed == options.end() || llvm::is_contained(allowed->second, *layout)) &&
           choices.try_emplace(leader, Choice{*layout}).second;
  }

  void unite(Value first, Value second) {
    if (needsLayout(first) && needsLayout(second))
      classes.unionSets(first, second);
  }

  bool makesSplats(Operation *op) const {
    SplatElementsAttr constant;
    if (isa<UnrealizedConversionCastOp>(op))
      return op->hasAttrOfType<SplatFragmentsAttr>("layout");
    if (isa<CustomPrimitiveOp>(op))
      return false;
    if (op->hasTrait<OpTrait::ConstantLike>())
      return matchPattern(op, m_Constant(&constant));
    const bool keepsThem = op->hasTrait<OpTrait::Elementwise>() || isa<vector::BroadcastOp>(op) ||
                           (!isa<LayoutCastOp, VectorConcatOp, vector::BitCastOp,
                                 vector::ReductionOp, vector::MultiDimReductionOp>(op) &&
                            relationsOf(op).size() == 1);
    return keepsThem && llvm::none_of(op->getOperands(), [&](Value v) { return needsLayout(v); });
  }

  void addSplats(ValueRange values, ArrayAttr layouts) {
    for (const auto [tile, layout] : llvm::zip(llvm::make_filter_range(values, isTile), layouts))
      if (isa<SplatFragmentsAttr>(layout))
        splats.insert(tile);
  }

  void connect(Operation *op) {
    if (auto primitive = dyn_cast<CustomPrimitiveOp>(op)) {
      addSplats(primitive.getBody().getArguments(), primitive.getInLayouts());
      addSplats(primitive.getResults(), primitive.getOutLayouts());
    }
    if (op->getNumResults() == 1 && isTile(op->getResult(0)) && makesSplats(op)) {
      splats.insert(op->getResult(0));
      return;
    }
    for (const Value value : valuesDefinedBy(op)) {
      if (needsLayout(value)) {
        classes.insert(value);
        tiles.emplace(elementsOf(value), value);
      }
    }
    for (OpOperand &operand : op->getOpOperands())
      unite(operand.get(), destinationOf(operand));
    const bool isStrict = isa<LayoutCastOp>(op) && cast<LayoutCastOp>(op).getStrict();
    if (op->hasTrait<OpTrait::Elementwise>() || isStrict)
      for (const Value operand : op->getOperands())
        for (const Value each : op->getResults())
          unite(operand, each);
    if (isa<WgmmaOp, MmaOp>(op))
      unite(op->getOperand(0), op->getResult(0));
    for (const auto [inside, after] : llvm::zip(argumentsTiedToResults(op), op->getResults()))
      unite(inside, after);
    if (isa<vector::MultiDimReductionOp>(op))
      unite(op->getOperand(1), op->getResult(0));
    for (Relation &relation : relationsOf(op))
      if (needsLayout(relation.view) && needsLayout(relation.base))
        (isa<LayoutCastOp>(op) ? casts : relations).push_back(std::move(relation));
  }

  LogicalResult demand(Operation *op, Value tile, const ThreadLayout &layout) {
    if (!needsLayout(tile))
      return success();
    const Choice &choice =
        choices.try_emplace(classes.getLeaderValue(tile), Choice{layout, op}).first->second;
    return choice == layout ? success() : conflict(op, tile, layout, choice);
  }

  static LogicalResult conflict(Operation *op, Value tile, ArrayRef<ThreadLayout> wanted,
                                const Choice &choice) {
    const auto describe = [&](const ThreadLayout &each) { return each.describe(shapeOf(tile)); };
    InFlightDiagnostic error = op->emitOpError()
                               << "needs the layout "
                               << llvm::join(llvm::map_to_vector(wanted, describe), " or ")
                               << " for a vector that already has another. Put a `layout_cast` "
                                  "that is not strict between the two.";
    error.attachNote(choice.demandedBy->getLoc())
        << "'" << choice.demandedBy->getName() << "' gives it the layout "
        << describe(choice.layout);
    return error;
  }

  LogicalResult demand(Operation *op, Value tile, Attribute layout) {
    if (isa<SplatFragmentsAttr>(layout))
      return isSplat(tile) ? success()
                           : op->emitOpError("asks for a splat of elements that may differ");
    llvm::Expected<Fragments> fragments = applyLayout(layout, shapeOf(tile));
    if (!fragments)
      return op->emitOpError() << "cannot lay out " << tile.getType() << ": "
                               << llvm::toString(fragments.takeError());
    return demand(op, tile, ThreadLayout::of(*fragments));
  }

  LogicalResult demandEach(Operation *op, ValueRange values, ArrayAttr layouts) {
    for (const auto [tile, layout] : llvm::zip(llvm::make_filter_range(values, isTile), layouts))
      if (failed(demand(op, tile, layout)))
        return failure();
    return success();
  }

  LogicalResult demandForProduct(Operation *op) {
    const auto a = cast<ShapedType>(op->getOperand(1).getType());
    const int64_t bits = storageBits(a.getElementType());
    const int64_t columns = shapeOf(op->getResult(0))[1];
    if (a.getDimSize(0) % 64 != 0 || columns % 8 != 0 || a.getDimSize(1) * bits % 256 != 0)
      return op->emitOpError("needs a multiple of 64 rows, of 8 columns, and of 32 bytes along the "
                             "contracting dimension");
    const int64_t run = std::max<int64_t>(32 / bits, 1);
    return success(
        succeeded(demand(op, op->getResult(0), ThreadLayout::matrixRows(columns))) &&
        succeeded(demand(op, op->getOperand(1), ThreadLayout::matrixRows(a.getDimSize(1), run))) &&
        succeeded(demand(op, op->getOperand(2), ThreadLayout::matrixColumns(columns, run))));
  }

  LogicalResult readDemands(Operation *op) {
    for (OpOperand &operand : op->getOpOperands())
      if (needsLayout(operand.get()) && isSplat(destinationOf(operand)))
        return op->emitOpError("asks for a splat of elements that may differ");
    if (isa<WgmmaOp, MmaOp>(op))
      return demandForProduct(op);
    if (auto cast = dyn_cast<LayoutCastOp>(op))
      return demand(op, cast.getResult(), cast.getNewLayout());
    if (auto primitive = dyn_cast<CustomPrimitiveOp>(op))
      return success(
          succeeded(demandEach(op, primitive.getBody().getArguments(), primitive.getInLayouts())) &&
          succeeded(demandEach(op, primitive.getResults(), primitive.getOutLayouts())));
    return success();
  }

  // Narrows a vector's layout to those that its tensor memory can move. It runs after all demands.
  LogicalResult readOptions(Operation *op) {
    if (!isa<AsyncLoadTmemOp, AsyncStoreTmemOp>(op))
      return success();
    const Value tile = isa<AsyncLoadTmemOp>(op) ? op->getResult(0) : op->getOperand(0);
    if (!needsLayout(tile))
      return success();
    const Value ref = op->getOperands().back();
    if (!annotationOf(ref, kLayoutsAttr))
      return op->emitOpError("needs `mosaic-infer-tensor-layouts` to run first");
    SmallVector<ThreadLayout> wanted;
    for (const TensorAccess &access : tensorLayoutOf(ref).accesses())
      wanted.push_back(access.threads);
    const Value leader = classes.getLeaderValue(tile);
    std::vector<Choice> &allowed = options[leader];
    if (choices.contains(leader))
      allowed = {choices[leader]};
    else if (allowed.empty())
      for (const ThreadLayout &layout : wanted)
        allowed.push_back({layout, op});
    const Choice best = allowed.front();
    std::erase_if(allowed,
                  [&](const Choice &each) { return !llvm::is_contained(wanted, each.layout); });
    return allowed.empty() ? conflict(op, tile, wanted, best) : success();
  }

  // A broadcast's operand says little of its result, so it speaks only once nothing else does.
  bool follow(const Relation &relation, bool mayGuess) {
    const ThreadLayout *view = find(relation.view);
    const ThreadLayout *base = find(relation.base);
    const int64_t elements = elementsOf(relation.base);
    if (view != nullptr && base == nullptr)
      return choose(relation.base, layoutOfBase(relation.selection, *view, elements));
    if (view == nullptr && base != nullptr && (mayGuess || elementsOf(relation.view) <= elements))
      return choose(relation.view, layoutOfView(relation.selection, *base, elements));
    return false;
  }

  void spread() {
    const auto advances = [&](ArrayRef<Relation> list, bool mayGuess) {
      return llvm::any_of(list, [&](const Relation &each) { return follow(each, mayGuess); });
    };
    while (advances(relations, false) || advances(casts, false) || advances(relations, true)) {
    }
  }

  // Each thread holds one value for all elements, so these fit every layout.
  DenseSet<Value> splats;
  // The largest chooses first, since it costs most to move.
  std::multimap<int64_t, Value, std::greater<>> tiles;
  llvm::EquivalenceClasses<Value> classes;
  DenseMap<Value, Choice> choices;
  // What a class that has no choice yet may choose from, the best first.
  llvm::MapVector<Value, std::vector<Choice>> options;
  std::vector<Relation> relations, casts;
};

} // namespace

#define GEN_PASS_DEF_INFERLAYOUTS
#include "compiler/Dialect/MosaicGPU/Transforms/Passes.h.inc"

struct InferLayouts : impl::InferLayoutsBase<InferLayouts> {
  LogicalResult runOnKernel(const Kernel &kernel) override { return Inference().run(kernel); }
};

} // namespace tilewire::mosaic
