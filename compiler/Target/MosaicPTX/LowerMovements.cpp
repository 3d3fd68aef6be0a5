// Operations that make tiles, move their elements or reduce them. A move is free if each thread
// already holds what it needs, and otherwise goes through shared memory.

#include "compiler/Target/MosaicPTX/Lowering.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

#include <map>

using namespace mlir;

namespace tilewire::mosaic::ptx {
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

void stash(Lowering &lowering, const Reference &ref, Tile tile) {
  for (Value &value : tile.values)
    value = lowering.emit.resize(value, inMemory(value.getType()));
  storeTile(lowering, ref, tile);
}

// The second barrier frees the scratch memory for its next use.
Values fetch(Lowering &lowering, const Reference &ref, const ThreadLayout &layout, Type element) {
  lowering.syncWarpgroup();
  Values values = loadTile(lowering, ref, layout, inMemory(element));
  lowering.syncWarpgroup();
  for (Value &value : values)
    value = lowering.emit.resize(value, element);
  return values;
}

Tile select(Lowering &lowering, const Tile &base, int64_t elements, const Selection &selection,
            const ThreadLayout &layout) {
  Tile view{layout, layout.held(selection.axes.size()), {}};
  if (isFree(selection, layout, base.layout, elements)) {
    for (const int64_t position : view.positions)
      view.values.push_back(base.at(selection.of(position)));
    return view;
  }
  const Type element = base.values[0].getType();
  const Reference scratch = lowering.scratch(elements, inMemory(element));
  stash(lowering, scratch, base);
  view.values = fetch(lowering, selected(lowering.emit, scratch, selection), layout, element);
  return view;
}

LogicalResult lowerSelection(Lowering &lowering, Operation *op) {
  const Value source = op->getOperand(0);
  const Value result = op->getResult(0);
  const SmallVector<Relation, 1> relations = relationsOf(op);
  if (relations.empty() && (op->getNumOperands() != 1 || isa<VectorType>(source.getType())))
    return notLowered(op, "with these operands");
  if (!lowering.isSpread(source))
    lowering.define(result, lowering.handOn(source, result));
  else
    lowering.define(result, select(lowering, lowering.tile(source), elementsOf(source),
                                   relations[0].selection, lowering.layoutOf(result))
                                .values);
  return success();
}

// The result is made of parts, of which a later one may cover an earlier.
LogicalResult lowerJoin(Lowering &lowering, Operation *op) {
  const SmallVector<Relation, 1> parts = relationsOf(op);
  if (parts.empty())
    return notLowered(op, "with these operands");
  const Value result = op->getResult(0);
  const ThreadLayout layout = lowering.layoutOf(result);
  const int64_t elements = elementsOf(result);
  std::vector<Tile> tiles;
  bool areFree = true;
  for (const Relation &part : parts) {
    const ThreadLayout own = lowering.layoutOf(part.view);
    tiles.push_back(lowering.tile(
        part.view, lowering.isSpread(part.view)
                       ? own
                       : layoutOfView(part.selection, layout, elements).value_or(own)));
    areFree = areFree && isFree(part.selection, tiles.back().layout, layout, elements);
  }
  if (areFree) {
    std::map<int64_t, Value> joined;
    for (const auto [part, tile] : llvm::zip(parts, tiles))
      for (const auto [position, value] : llvm::zip(tile.positions, tile.values))
        joined[part.selection.of(position)] = value;
    lowering.define(result, llvm::to_vector(llvm::make_second_range(joined)));
    return success();
  }
  const Type element = Lowering::carrier(getElementTypeOrSelf(result));
  const Reference scratch = lowering.scratch(elements, inMemory(element));
  for (const auto [part, tile] : llvm::zip(parts, tiles)) {
    stash(lowering, selected(lowering.emit, scratch, part.selection), tile);
    if (elementsOf(part.view) == elements)
      lowering.syncWarpgroup();
  }
  lowering.define(result, fetch(lowering, scratch, layout, element));
  return success();
}

// The narrow elements of each wide one have to meet in one thread.
LogicalResult lowerBitcast(Lowering &lowering, Operation *op) {
  Emitter &emit = lowering.emit;
  const Value source = op->getOperand(0);
  const Value result = op->getResult(0);
  const Type element = Lowering::carrier(getElementTypeOrSelf(result));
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
  Tile tile = lowering.tile(source);
  Values values;
  if (from > to) {
    tile = relayout(lowering, tile, from, finer(lowering.layoutOf(result)));
    for (size_t index = 0; index < tile.values.size(); index += ratio)
      values.push_back(emit.pack(ValueRange(tile.values).slice(index, ratio), element));
  } else {
    for (const Value wide : tile.values)
      values.append(emit.unpack(wide, element, ratio));
    const ThreadLayout layout = finer(tile.layout);
    values =
        relayout(lowering, {layout, layout.held(to), values}, to, lowering.layoutOf(result)).values;
  }
  lowering.define(result, values);
  return success();
}

// The operation of `arith` for a `#vector.kind`.
std::string combinerOf(Operation *op) {
  std::string text;
  llvm::raw_string_ostream(text) << op->getAttr("kind");
  const std::string kind = StringRef(text).split('<').second.drop_back().str();
  const bool isFloat = isa<FloatType>(getElementTypeOrSelf(op->getResult(0)));
  return "arith." + kind + (kind.size() > 3 ? "" : isFloat ? "f" : "i");
}

// First within each thread, then across lanes by shuffles, and then across warps through memory.
LogicalResult lowerReduction(Lowering &lowering, Operation *op) {
  const Value source = op->getOperand(0);
  const Value result = op->getResult(0);
  const Type given = getElementTypeOrSelf(result);
  const Type element = isSmallFloat(given) || given.isTF32() ? lowering.emit.getF32Type() : given;
  if (Lowering::carrier(element) != element || !element.isIntOrFloat())
    return notLowered(op, "of this element type");
  const std::string combiner = combinerOf(op);
  const auto combine = [&](Value a, Value b) {
    return lowering.emit.named(combiner, {a, b}, element)->getResult(0);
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
  Tile tile = lowering.tile(source);
  tile.values = decodeFloats(lowering, tile.values, given);
  if (!layoutOfBase(into, tile.layout, elements))
    tile = relayout(lowering, tile, elementsOf(source),
                    ThreadLayout::coalesced(cast<VectorType>(source.getType()).getShape(), 16));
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
        value = combine(value, lowering.emit.shuffle("bfly", value, 1 << bit));
  }
  if (copies != 1)
    partial = reduceHeld(relayout(lowering, partial, copies * elements, natural),
                         {0, {{{copies, 0}, {elements, 1}}}}, natural);
  Tile total = relayout(lowering, partial, elements, lowering.layoutOf(result));
  if (op->getNumOperands() == 2) {
    const Tile start = lowering.tile(op->getOperand(1), total.layout);
    for (const auto [value, first] :
         llvm::zip(total.values, decodeFloats(lowering, start.values, given)))
      value = combine(first, value);
  }
  lowering.define(result, encodeFloats(lowering, total.values, given));
  return success();
}

LogicalResult lowerIota(Lowering &lowering, BroadcastedIotaOp op) {
  Emitter &emit = lowering.emit;
  const Type given = op.getType().getElementType();
  const Type element = isSmallFloat(given) || given.isTF32() ? emit.getF32Type() : given;
  if (Lowering::carrier(element) != element || !isTile(op))
    return notLowered(op, "of this type");
  IndexMap along;
  for (const auto [axis, size] : llvm::enumerate(op.getType().getShape()))
    along.digits.push_back({size, axis == op.getDimension() ? 1 : 0});
  const ThreadLayout layout = lowering.layoutOf(op);
  const Value first = emit.weighBits(lowering.thread, layout.strides, emit.getI32Type());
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
  lowering.define(op, encodeFloats(lowering, values, given));
  return success();
}

// Each thread loads its part from a table in global memory.
LogicalResult lowerTable(Lowering &lowering, arith::ConstantOp op) {
  Emitter &emit = lowering.emit;
  const auto numbers = dyn_cast<DenseIntOrFPElementsAttr>(op.getValue());
  if (!numbers || numbers.getElementType().isTF32())
    return notLowered(op, "with this value");
  const Type element = Lowering::carrier(numbers.getElementType());
  Reference table{{}, {}, emit.integer(emit.getI64Type(), 0)};
  table.view.bufferAlignment = 16;
  table.view.setElement(inMemory(element));
  table.view.axes = {{{numbers.size(), 1}}};
  std::string bytes;
  const auto append = [&](const APInt &bits) {
    for (int64_t byte = 0; byte < table.view.elementBytes; ++byte)
      bytes += static_cast<char>(bits.getZExtValue() >> 8 * byte);
  };
  if (isa<FloatType>(numbers.getElementType()))
    for (const APFloat &number : numbers.getValues<APFloat>())
      append(number.bitcastToAPInt());
  else
    llvm::for_each(numbers.getValues<APInt>(), append);
  table.base = lowering.constantBytes(bytes);
  Values values = loadTile(lowering, table, lowering.layoutOf(op), inMemory(element));
  for (Value &value : values)
    value = emit.resize(value, element);
  lowering.define(op, values);
  return success();
}

LogicalResult lowerConstant(Lowering &lowering, arith::ConstantOp op) {
  TypedAttr value = op.getValue();
  if (isTile(op)) {
    const auto splat = dyn_cast<SplatElementsAttr>(value);
    if (!splat)
      return lowerTable(lowering, op);
    value = splat.getSplatValue<TypedAttr>();
  }
  if (const auto number = dyn_cast<FloatAttr>(value); number && number.getType().isTF32())
    value = lowering.emit.getF32FloatAttr(number.getValue().convertToFloat());
  else if (number && Lowering::carrier(number.getType()) != number.getType())
    value =
        IntegerAttr::get(Lowering::carrier(number.getType()), number.getValue().bitcastToAPInt());
  lowering.define(op, {lowering.emit.make<arith::ConstantOp>(value)});
  return success();
}

} // namespace

Tile relayout(Lowering &lowering, const Tile &tile, int64_t elements, const ThreadLayout &layout) {
  return select(lowering, tile, elements, {0, {{{elements, 1}}}}, layout);
}

ArrayRef<Rule> movementRules() {
  static constexpr auto kRules = std::to_array<Rule>({
      {"mosaic_gpu.layout_cast mosaic_gpu.broadcast_in_dim vector.broadcast vector.shape_cast "
       "vector.transpose vector.extract vector.extract_strided_slice",
       lowerSelection},
      {"vector.multi_reduction vector.reduction", lowerReduction},
      {"mosaic_gpu.vector_concat vector.interleave vector.insert_strided_slice", lowerJoin},
      {"vector.bitcast", lowerBitcast},
      ruleFor<BroadcastedIotaOp, lowerIota>(),
      ruleFor<arith::ConstantOp, lowerConstant>(),
  });
  return kRules;
}

} // namespace tilewire::mosaic::ptx
