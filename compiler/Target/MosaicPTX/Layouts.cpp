#include "compiler/Target/MosaicPTX/Layouts.h"

#include "compiler/Dialect/MosaicGPU/MosaicGPU.h"

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/Matchers.h"
#include "llvm/ADT/EquivalenceClasses.h"
#include "llvm/ADT/MapVector.h"
#include "llvm/ADT/StringExtras.h"

#include <map>

using namespace mlir;

namespace tilewire::mosaic::ptx {
namespace {

// Four times a thread's registers: beyond this a kernel would only spill, and compile for minutes.
constexpr int64_t kMaxHeld = 1024;

ArrayRef<int64_t> shapeOf(Value value) {
  const auto type = dyn_cast<VectorType>(value.getType());
  return type ? type.getShape() : ArrayRef<int64_t>();
}

ArrayRef<int64_t> arrayIn(Operation *op, StringRef name) {
  return op->getAttrOfType<DenseI64ArrayAttr>(name).asArrayRef();
}

// Axis `i` of the view runs along `axes[i]` of the base, or repeats if that is -1.
Relation along(Value view, Value base, ArrayRef<int64_t> axes, ArrayRef<int64_t> start = {}) {
  const std::vector<Digit> dimensions = IndexMap::rowMajor(shapeOf(base)).digits;
  Relation relation{view, base, {}};
  for (const auto [size, axis] : llvm::zip(shapeOf(view), axes))
    relation.selection.axes.digits.push_back(
        {size, axis < 0 || dimensions[axis].size == 1 ? 0 : dimensions[axis].stride});
  for (const auto [index, dimension] : llvm::zip(start, dimensions))
    relation.selection.offset += index * dimension.stride;
  return relation;
}

// The last axes of both run together.
Relation trailing(Value view, Value base, ArrayRef<int64_t> start = {}) {
  const int64_t rank = std::ssize(shapeOf(base));
  return along(view, base, llvm::to_vector(llvm::seq(rank - std::ssize(shapeOf(view)), rank)),
               start);
}

Relation reducing(Operation *op, ArrayRef<int64_t> reduced) {
  SmallVector<int64_t> axes;
  int64_t kept = 0;
  for (const int64_t axis : llvm::seq<int64_t>(std::ssize(shapeOf(op->getOperand(0)))))
    axes.push_back(llvm::is_contained(reduced, axis) ? -1 : kept++);
  return along(op->getOperand(0), op->getResult(0), axes);
}

class Inference {
public:
  FailureOr<Layouts> run(Block &body, TensorMemory tensorMemory) {
    result.tensorMemory = std::move(tensorMemory);
    body.walk<WalkOrder::PreOrder>([&](Operation *op) { connect(op); });
    if (body.walk([&](Operation *op) { return WalkResult(readDemands(op)); }).wasInterrupted() ||
        body.walk([&](Operation *op) { return WalkResult(readOptions(op)); }).wasInterrupted())
      return failure();
    spread();
    for (const auto &[tile, allowed] : options)
      if (choose(tile, allowed.front().layout))
        spread();
    for (const Value tile : llvm::make_second_range(tiles)) {
      if (find(tile) == nullptr) {
        const int64_t bits = storageBits(cast<VectorType>(tile.getType()).getElementType());
        choose(tile, ThreadLayout::coalesced(shapeOf(tile), std::max<int64_t>(bits / 8, 1)));
        spread();
      }
      const ThreadLayout layout = *find(tile);
      const int64_t held = elementsOf(tile) >> (kThreadBits - llvm::count(layout.strides, 0));
      if (held > kMaxHeld)
        return emitError(tile.getLoc()) << tile.getType() << " gives each thread " << held
                                        << " elements, and at most " << kMaxHeld << " are allowed";
      result.threads[tile] = layout;
    }
    return std::move(result);
  }

private:
  struct Choice {
    bool operator==(const ThreadLayout &other) const { return layout == other; }

    ThreadLayout layout;
    Operation *demandedBy = nullptr;
  };

  bool isSpread(Value value) const { return value && isTile(value) && !isSplat(value); }
  bool isSplat(Value value) const { return value && result.splats.contains(value); }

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
    if (isSpread(first) && isSpread(second))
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
    const StringRef name = op->getName().getStringRef();
    const bool keepsThem = op->hasTrait<OpTrait::Elementwise>() || name == "vector.broadcast" ||
                           (!isa<LayoutCastOp, VectorConcatOp>(op) && name != "vector.bitcast" &&
                            !name.ends_with("reduction") && relationsOf(op).size() == 1);
    if (auto cast = dyn_cast<LayoutCastOp>(op);
        cast && isa<SplatFragmentsAttr>(cast.getNewLayout()))
      return isSplat(op->getOperand(0));
    return keepsThem && llvm::none_of(op->getOperands(), [&](Value v) { return isSpread(v); });
  }

  void add(ValueRange values) {
    for (const Value value : values) {
      if (isSpread(value)) {
        classes.insert(value);
        tiles.emplace(elementsOf(value), value);
      }
    }
  }

  void addSplats(ValueRange values, ArrayAttr layouts) {
    for (const auto [tile, layout] : llvm::zip(llvm::make_filter_range(values, isTile), layouts))
      if (isa<SplatFragmentsAttr>(layout))
        result.splats.insert(tile);
  }

  void connect(Operation *op) {
    if (auto primitive = dyn_cast<CustomPrimitiveOp>(op)) {
      addSplats(primitive.getBody().getArguments(), primitive.getInLayouts());
      addSplats(primitive.getResults(), primitive.getOutLayouts());
    }
    if (op->getNumResults() == 1 && isTile(op->getResult(0)) && makesSplats(op)) {
      result.splats.insert(op->getResult(0));
      return;
    }
    add(op->getResults());
    for (Region &region : op->getRegions())
      add(region.getArguments());
    for (OpOperand &operand : op->getOpOperands())
      unite(operand.get(), destinationOf(operand));
    const bool isStrict = isa<LayoutCastOp>(op) && cast<LayoutCastOp>(op).getStrict();
    if (op->hasTrait<OpTrait::Elementwise>() || isStrict)
      for (const Value operand : op->getOperands())
        for (const Value each : op->getResults())
          unite(operand, each);
    if (isa<WgmmaOp, MmaOp>(op))
      unite(op->getOperand(0), op->getResult(0));
    if (auto loop = dyn_cast<scf::ForOp>(op))
      for (const auto [inside, after] : llvm::zip(loop.getRegionIterArgs(), loop.getResults()))
        unite(inside, after);
    if (auto loop = dyn_cast<scf::WhileOp>(op))
      for (const auto [inside, after] : llvm::zip(loop.getAfterArguments(), loop.getResults()))
        unite(inside, after);
    if (op->getName().getStringRef() == "vector.multi_reduction")
      unite(op->getOperand(1), op->getResult(0));
    for (Relation &relation : relationsOf(op))
      if (isSpread(relation.view) && isSpread(relation.base))
        (isa<LayoutCastOp>(op) ? casts : relations).push_back(std::move(relation));
  }

  LogicalResult demand(Operation *op, Value tile, const ThreadLayout &layout) {
    if (!isSpread(tile))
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
    if (bits > 32)
      return op->emitOpError() << "of " << a.getElementType() << " is not lowered to PTX yet";
    return success(
        succeeded(demand(op, op->getResult(0), ThreadLayout::matrixRows(columns))) &&
        succeeded(
            demand(op, op->getOperand(1), ThreadLayout::matrixRows(a.getDimSize(1), 32 / bits))) &&
        succeeded(demand(op, op->getOperand(2), ThreadLayout::matrixColumns(columns, 32 / bits))));
  }

  LogicalResult readDemands(Operation *op) {
    for (OpOperand &operand : op->getOpOperands())
      if (isSpread(operand.get()) && isSplat(destinationOf(operand)))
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

  // After all demands.
  LogicalResult readOptions(Operation *op) {
    if (!isa<AsyncLoadTmemOp, AsyncStoreTmemOp>(op))
      return success();
    const Value tile = isa<AsyncLoadTmemOp>(op) ? op->getResult(0) : op->getOperand(0);
    if (!isSpread(tile))
      return success();
    SmallVector<ThreadLayout> wanted;
    for (const TensorAccess &access :
         result.tensorMemory.layouts.at(op->getOperands().back()).accesses())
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

  Layouts result;
  // The largest chooses first, since it costs most to move.
  std::multimap<int64_t, Value, std::greater<>> tiles;
  llvm::EquivalenceClasses<Value> classes;
  DenseMap<Value, Choice> choices;
  // What a class that has no choice yet may choose from, the best first.
  llvm::MapVector<Value, std::vector<Choice>> options;
  std::vector<Relation> relations, casts;
};

} // namespace

bool isTile(Value value) {
  if (!isa<VectorType>(value.getType()))
    return false;
  if (!value.getParentRegion()->getParentOfType<CustomPrimitiveOp>())
    return true;
  if (auto cast = value.getDefiningOp<UnrealizedConversionCastOp>())
    return cast->hasAttr("layout") && llvm::none_of(cast.getInputs(), isTile);
  return isa<BlockArgument>(value) &&
         isa<CustomPrimitiveOp>(value.getParentRegion()->getParentOp());
}

int64_t elementsOf(Value value) { return ShapedType::getNumElements(shapeOf(value)); }

SmallVector<Relation, 1> relationsOf(Operation *op) {
  if (op->getNumResults() != 1 || op->getNumOperands() == 0 || !isTile(op->getOperand(0)))
    return {};
  const Value source = op->getOperand(0);
  const Value result = op->getResult(0);
  const StringRef name = op->getName().getStringRef();
  if (isa<LayoutCastOp>(op) || name == "vector.shape_cast")
    return {{result, source, {0, {{{elementsOf(source), 1}}}}}};
  if (name == "vector.broadcast")
    return {trailing(result, source)};
  if (name == "vector.transpose")
    return {along(result, source, arrayIn(op, "permutation"))};
  if (name == "vector.extract" && op->getNumOperands() == 1 &&
      llvm::all_of(arrayIn(op, "static_position"), [](int64_t index) { return index >= 0; }))
    return {trailing(result, source, arrayIn(op, "static_position"))};
  if (name == "vector.multi_reduction")
    return {reducing(op, arrayIn(op, "reduction_dims"))};
  if (name == "vector.reduction")
    return {reducing(op, {0})};
  if (name.starts_with("vector.") && name.ends_with("_strided_slice")) {
    SmallVector<int64_t> start;
    for (const auto offset : op->getAttrOfType<ArrayAttr>("offsets").getAsRange<IntegerAttr>())
      start.push_back(offset.getInt());
    if (op->getNumOperands() == 1)
      return {trailing(result, source, start)};
    return {trailing(op->getOperand(1), result), trailing(source, result, start)};
  }
  if (name == "vector.interleave")
    return {{source, result, {0, {{{elementsOf(source), 2}}}}},
            {op->getOperand(1), result, {1, {{{elementsOf(source), 2}}}}}};
  if (name == "vector.bitcast") {
    const auto [wide, narrow] = elementsOf(source) < elementsOf(result) ? std::pair(source, result)
                                                                        : std::pair(result, source);
    return {
        {narrow, wide, {0, {{{elementsOf(wide), 1}, {elementsOf(narrow) / elementsOf(wide), 0}}}}}};
  }
  if (auto broadcast = dyn_cast<BroadcastInDimOp>(op)) {
    SmallVector<int64_t> axes(shapeOf(result).size(), -1);
    for (const auto [from, to] : llvm::enumerate(broadcast.getBroadcastDimensions()))
      axes[to] = from;
    return {along(result, source, axes)};
  }
  SmallVector<Relation, 1> parts;
  if (auto concat = dyn_cast<VectorConcatOp>(op)) {
    SmallVector<int64_t> start(shapeOf(result).size());
    for (const Value part : concat.getParts()) {
      parts.push_back(trailing(part, result, start));
      start[concat.getDimension()] += shapeOf(part)[concat.getDimension()];
    }
  }
  return parts;
}

Value destinationOf(OpOperand &operand) {
  Operation *op = operand.getOwner();
  Operation *parent = op->getParentOp();
  const unsigned index = operand.getOperandNumber();
  if (auto loop = dyn_cast<scf::ForOp>(op))
    return index < loop.getNumControlOperands() ? Value() : loop.getTiedLoopRegionIterArg(&operand);
  if (isa<scf::WhileOp, CustomPrimitiveOp, WarpMapOp>(op))
    return op->getRegion(0).getArgument(index);
  if (isa<OptimizationBarrierOp>(op))
    return op->getResult(index);
  if (isa<scf::ConditionOp>(op))
    return index == 0 ? Value() : parent->getResult(index - 1);
  if (isa<scf::YieldOp>(op) && isa<scf::WhileOp>(parent))
    return parent->getRegion(0).getArgument(index);
  return isa<scf::YieldOp, ReturnOp, AllocaScopeReturnOp>(op) ? parent->getResult(index) : Value();
}

FailureOr<Layouts> inferLayouts(Block &body, TensorMemory tensorMemory) {
  return Inference().run(body, std::move(tensorMemory));
}

} // namespace tilewire::mosaic::ptx
