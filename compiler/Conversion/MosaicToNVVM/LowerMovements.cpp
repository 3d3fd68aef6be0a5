// Operations that make tiles, move their elements or reduce them. A move is free if each thread
// already holds what it needs, and otherwise goes through shared memory.

#include "compiler/Conversion/MosaicToNVVM/Emitter.h"

#include "mlir/Dialect/Vector/IR/VectorOps.h"

#include <map>

using namespace mlir;

namespace tilewire::mosaic {
namespace {

Reference selected(Emitter &emit, Reference ref, const Selection &selection) {
  ref.view.offset = selection.offset;
  ref.view.axes = selection.axes;
  ref.start = emit.i32(selection.offset);
  return ref;
}

// Only whole bytes can go through memory.
Type inMemory(Type element) {
  const unsigned bits = element.isIndex() ? 64 : element.getIntOrFloatBitWidth();
  return element.isIndex() || bits < 8 ? IntegerType::get(element.getContext(), std::max(bits, 8U))
                                       : element;
}

void stash(Emitter &emit, const Reference &ref, Tile tile) {
  tile.values = emit.resizeAll(tile.values, inMemory(tile.values[0].getType()));
  storeTile(emit, ref, tile);
}

// The second barrier frees the scratch memory for its next use.
Values fetch(Emitter &emit, const Reference &ref, const ThreadLayout &layout, Type element) {
  emit.syncWarpgroup();
  Values values = loadTile(emit, ref, layout, inMemory(element));
  emit.syncWarpgroup();
  return emit.resizeAll(values, element);
}

LogicalResult lowerSelection(Emitter &emit, Operation *op) {
  const Value source = op->getOperand(0);
  const Value result = op->getResult(0);
  const SmallVector<Relation, 1> relations = relationsOf(op);
  if (relations.empty() && (op->getNumOperands() != 1 || isa<VectorType>(source.getType())))
    return notLowered(op, "with these operands");
  if (!isSpread(source))
    return emit.replace(op, emit.handOn(source, result));
  return emit.replace(op, selectElements(emit, emit.tile(source), elementsOf(source),
                                         relations[0].selection, layoutOf(result))
                              .values);
}

// The result is made of parts, of which a later one may cover an earlier.
LogicalResult lowerJoin(Emitter &emit, Operation *op) {
  const SmallVector<Relation, 1> parts = relationsOf(op);
  if (parts.empty())
    return notLowered(op, "with these operands");
  const Value result = op->getResult(0);
  const ThreadLayout layout = layoutOf(result);
  const int64_t elements = elementsOf(result);
  std::vector<Tile> tiles;
  bool areFree = true;
  for (const Relation &part : parts) {
    const ThreadLayout own = layoutOf(part.view);
    tiles.push_back(emit.tile(
        part.view,
        isSpread(part.view) ? own : layoutOfView(part.selection, layout, elements).value_or(own)));
    areFree = areFree && isFree(part.selection, tiles.back().layout, layout, elements);
  }
  if (areFree) {
    std::map<int64_t, Value> joined;
    for (const auto [part, tile] : llvm::zip(parts, tiles))
      for (const auto [position, value] : llvm::zip(tile.positions, tile.values))
        joined[part.selection.of(position)] = value;
    return emit.replace(op, llvm::to_vector(llvm::make_second_range(joined)));
  }
  const Type element = carrier(getElementTypeOrSelf(result));
  const Reference scratch = emit.scratch(elements, inMemory(element));
  for (const auto [part, tile] : llvm::zip(parts, tiles)) {
    stash(emit, selected(emit, scratch, part.selection), tile);
    if (elementsOf(part.view) == elements)
      emit.syncWarpgroup();
  }
  return emit.replace(op, fetch(emit, scratch, layout, element));
}

// The narrow elements of each wide one have to meet in one thread.
LogicalResult lowerBitcast(Emitter &emit, vector::BitCastOp op) {
  const Value source = op.getSource(), result = op;
  const Type element = carrier(getElementTypeOrSelf(result));
  const int64_t from = elementsOf(source), to = elementsOf(result);
  for (const Value each : {source, result})
    if (const Type type = getElementTypeOrSelf(each);
        !type.isIntOrFloat() || storageBits(type) != type.getIntOrFloatBitWidth())
      return notLowered(op, "of this element type");
  const int64_t ratio = std::max(from, to) / std::min(from, to);
  const auto finer = [&](ThreadLayout layout) {
    for (int64_t &stride : layout.strides)
      stride *= ratio;
    return layout;
  };
  const Tile tile = emit.tile(source);
  if (from > to) {
    const Tile narrow = relayout(emit, tile, from, finer(layoutOf(result)));
    return emit.replace(op, emit.packAll(narrow.values, element, ratio));
  }
  const ThreadLayout layout = finer(tile.layout);
  const Tile narrow{layout, layout.held(to), emit.unpackAll(tile.values, element, ratio)};
  return emit.replace(op, relayout(emit, narrow, to, layoutOf(result)).values);
}

// First within each thread, then across lanes by shuffles, and then across warps through memory.
LogicalResult lowerReduction(Emitter &emit, Operation *op) {
  const Value source = op->getOperand(0);
  const Value result = op->getResult(0);
  const Type given = getElementTypeOrSelf(result);
  const Type element = isSmallFloat(given) || given.isTF32() ? emit.getF32Type() : given;
  if (carrier(element) != element || !element.isIntOrFloat())
    return notLowered(op, "of this element type");
  const auto kind = op->getAttrOfType<vector::CombiningKindAttr>("kind").getValue();
  const auto combine = [&](Value a, Value b) {
    return vector::makeArithReduction(emit, op->getLoc(), kind, a, b);
  };
  const auto reduceHeld = [&](const Tile &tile, const Selection &into, const ThreadLayout &layout) {
    std::map<int64_t, Values> groups;
    for (const auto [position, value] : llvm::zip(tile.positions, tile.values))
      groups[into.of(position)].push_back(value);
    Tile reduced{layout, {}, {}};
    for (auto &[position, queue] : groups) {
      for (size_t next = 0; next + 1 < queue.size(); next += 2)
        queue.push_back(combine(queue[next], queue[next + 1]));
      reduced.positions.push_back(position);
      reduced.values.push_back(queue.back());
    }
    return reduced;
  };

  const Selection into = relationsOf(op)[0].selection;
  const int64_t elements = elementsOf(result);
  Tile tile = emit.tile(source);
  tile.values = decodeFloats(emit, tile.values, given);
  if (!layoutOfBase(into, tile.layout, elements))
    tile = relayout(emit, tile, elementsOf(source), ThreadLayout::coalesced(shapeOf(source), 16));
  const ThreadLayout natural = *layoutOfBase(into, tile.layout, elements);
  Tile partial = reduceHeld(tile, into, natural);
  int64_t copies = 1;
  for (int bit = 0; bit < kThreadBits; ++bit) {
    if (tile.layout.strides[bit] == 0 || natural.strides[bit] != 0)
      continue;
    if (bit >= kLaneBits)
      partial.layout.strides[bit] = elements * std::exchange(copies, 2 * copies);
    else
      for (Value &value : partial.values)
        value = combine(value, emit.shuffle("bfly", value, 1 << bit));
  }
  if (copies != 1)
    partial = reduceHeld(relayout(emit, partial, copies * elements, natural),
                         {0, {{{copies, 0}, {elements, 1}}}}, natural);
  Tile total = relayout(emit, partial, elements, layoutOf(result));
  if (op->getNumOperands() == 2) {
    const Tile start = emit.tile(op->getOperand(1), total.layout);
    for (const auto [value, first] :
         llvm::zip(total.values, decodeFloats(emit, start.values, given)))
      value = combine(first, value);
  }
  return emit.replace(op, encodeFloats(emit, total.values, given));
}

LogicalResult lowerIota(Emitter &emit, BroadcastedIotaOp op) {
  const Type given = op.getType().getElementType();
  const Type element = isSmallFloat(given) || given.isTF32() ? emit.getF32Type() : given;
  if (carrier(element) != element || !isTile(op))
    return notLowered(op, "of this type");
  IndexMap along;
  for (const auto [axis, size] : llvm::enumerate(op.getType().getShape()))
    along.digits.push_back({size, axis == op.getDimension() ? 1 : 0});
  const ThreadLayout layout = layoutOf(op);
  const Value first = emit.weighBits(emit.thread, layout.strides, emit.getI32Type());
  const Value firstIndex = emit.evaluate(along, first);
  const bool addsUp =
      layoutOfBase({0, along}, layout, op.getType().getDimSize(op.getDimension())).has_value();
  Values values;
  for (const int64_t position : layout.held(elementsOf(op))) {
    const Value index = addsUp ? emit.add(firstIndex, evaluate(along, position))
                               : emit.evaluate(along, emit.add(first, position));
    values.push_back(isa<FloatType>(element) ? emit.make<LLVM::UIToFPOp>(element, index)
                                             : emit.resize(index, element));
  }
  return emit.replace(op, encodeFloats(emit, values, given));
}

// Each thread loads its part from a table in global memory.
LogicalResult lowerTable(Emitter &emit, arith::ConstantOp op) {
  auto numbers = dyn_cast<DenseIntOrFPElementsAttr>(op.getValue());
  if (!numbers || numbers.getElementType().isTF32())
    return notLowered(op, "with this value");
  const Type element = carrier(numbers.getElementType());
  Reference table{
      View::plain(numbers.size(), inMemory(element), 16), {}, emit.integer(emit.getI64Type(), 0)};
  const Type word =
      element.isIndex() ? element : emit.getIntegerType(element.getIntOrFloatBitWidth());
  std::string bytes;
  for (const APInt &bits : numbers.bitcast(word).getValues<APInt>())
    for (int64_t byte = 0; byte < table.view.elementBytes; ++byte)
      bytes += static_cast<char>(bits.getZExtValue() >> 8 * byte);
  table.base = emit.constantBytes(bytes);
  return emit.replace(
      op, emit.resizeAll(loadTile(emit, table, layoutOf(op), inMemory(element)), element));
}

LogicalResult lowerConstant(Emitter &emit, arith::ConstantOp op) {
  TypedAttr value = op.getValue();
  if (isTile(op)) {
    const auto splat = dyn_cast<SplatElementsAttr>(value);
    if (!splat)
      return lowerTable(emit, op);
    value = splat.getSplatValue<TypedAttr>();
  }
  if (const auto number = dyn_cast<FloatAttr>(value); number && number.getType().isTF32())
    value = emit.getF32FloatAttr(number.getValue().convertToFloat());
  else if (number && carrier(number.getType()) != number.getType())
    value = IntegerAttr::get(carrier(number.getType()), number.getValue().bitcastToAPInt());
  return emit.replace(op, {emit.make<arith::ConstantOp>(value)});
}

} // namespace

Tile selectElements(Emitter &emit, const Tile &base, int64_t elements, const Selection &selection,
                    const ThreadLayout &layout) {
  Tile view{layout, layout.held(selection.axes.size()), {}};
  if (isFree(selection, layout, base.layout, elements)) {
    for (const int64_t position : view.positions)
      view.values.push_back(base.at(selection.of(position)));
    return view;
  }
  const Type element = base.values[0].getType();
  const Reference scratch = emit.scratch(elements, inMemory(element));
  stash(emit, scratch, base);
  view.values = fetch(emit, selected(emit, scratch, selection), layout, element);
  return view;
}

Tile relayout(Emitter &emit, const Tile &tile, int64_t elements, const ThreadLayout &layout) {
  return selectElements(emit, tile, elements, {0, {{{elements, 1}}}}, layout);
}

void addMovementRules(Rules &rules) {
  rules.add(lowerIota, lowerConstant, lowerBitcast);
  rules.addFor<LayoutCastOp, BroadcastInDimOp, vector::BroadcastOp, vector::ShapeCastOp,
               vector::TransposeOp, vector::ExtractOp, vector::ExtractStridedSliceOp>(
      lowerSelection);
  rules.addFor<vector::MultiDimReductionOp, vector::ReductionOp>(lowerReduction);
  rules.addFor<VectorConcatOp, vector::InterleaveOp, vector::InsertStridedSliceOp>(lowerJoin);
}

} // namespace tilewire::mosaic
