#include "compiler/Conversion/MosaicToNVVM/Addresses.h"

#include <numeric>

using namespace mlir;

namespace tilewire::mosaic {
namespace {

constexpr int64_t kWidestAccess = 16, kMatrixElements = 8;

// Returns how far after the view's start this thread has the element that thread 0 has at `held`.
Value positionInView(Emitter &emit, const Reference &ref, const ThreadLayout &layout,
                     int64_t held) {
  return emit.evaluate(
      ref.view.axes,
      emit.add(emit.weighBits(emit.thread, layout.strides, ref.start.getType()), held));
}

// Where in its byte an element under 8 bits starts.
Value firstBitOf(Emitter &emit, const Reference &ref, Value position) {
  Value place = emit.add(ref.start, position);
  if (!ref.view.placement.order.digits.empty())
    place = emit.evaluate(ref.view.placement.order, place);
  return emit.times(emit.masked(emit.resize(place, emit.getI8Type()), ref.view.packing - 1),
                    8 / ref.view.packing);
}

Values loadNarrowTile(Emitter &emit, Reference ref, ThreadLayout layout, Type element) {
  const int64_t packing = ref.view.packing;
  if (seeAsBytes(emit, ref, layout))
    return emit.unpackAll(loadTile(emit, ref, layout, emit.getI8Type()), element, packing);
  Values values;
  for (const int64_t held : layout.held(ref.view.axes.size()))
    values.push_back(loadElement(emit, ref, positionInView(emit, ref, layout, held), element));
  return values;
}

void storeNarrowTile(Emitter &emit, Reference ref, const Tile &tile) {
  const int64_t packing = ref.view.packing;
  if (ThreadLayout layout = tile.layout; seeAsBytes(emit, ref, layout))
    storeTile(emit, ref,
              {layout, layout.held(ref.view.axes.size()),
               emit.packAll(tile.values, emit.getI8Type(), packing)});
  else
    for (const auto [held, value] : llvm::zip(tile.positions, tile.values))
      storeElement(emit, ref, positionInView(emit, ref, layout, held), value);
}

} // namespace

Addresses::Addresses(Emitter &emit, const Reference &ref, const ThreadLayout &layout)
    : emit(emit), ref(ref), layout(layout), positions(layout.held(ref.view.axes.size())) {
  const auto bytesTo = [&](int64_t position) {
    return ref.view.bytesTo(evaluate(ref.view.axes, position));
  };
  llvm::transform(positions, std::back_inserter(offsets), bytesTo);
  llvm::transform(layout.strides, weights.begin(), bytesTo);
  isLinear = ref.view.isLinearIn(layout);
  if (!isLinear)
    return;
  const int64_t alignment =
      std::reduce(weights.begin(), weights.end(), ref.view.alignment(), std::gcd<int64_t, int64_t>);
  while (2 * run * ref.view.elementBytes <= kWidestAccess && allowsRun(2 * run, alignment))
    run *= 2;
}

bool Addresses::useMatrices() {
  if (!isLinear || ref.space() != kSharedSpace || ref.view.elementBytes != 2 || run != 2 ||
      emit.architecture.capability < 90 || weights[0] != 4 || weights[1] != 8 ||
      offsets.size() % kMatrixElements != 0 || ref.view.alignment() % 16 != 0)
    return false;
  const std::array rows{
      weights[2], weights[3], weights[4], offsets[2] - offsets[0], offsets[4] - offsets[0],
      weights[5], weights[6]};
  for (int64_t index = 0; index < std::ssize(offsets); index += 2)
    if (offsets[index] % 16 != 0 || offsets[index] != offsets[index - index % kMatrixElements] +
                                                          (index / 2 & 1) * rows[3] +
                                                          (index / 4 & 1) * rows[4])
      return false;
  if (llvm::any_of(rows, [](int64_t bytes) { return bytes % 16 != 0; }))
    return false;
  weights = rows;
  run = kMatrixElements;
  return true;
}

Value Addresses::pointerTo(size_t index) {
  const Type type = ref.start.getType();
  if (!isLinear)
    return swizzled(emit, ref,
                    linearPointer(emit, ref, positionInView(emit, ref, layout, positions[index])));
  if (!first)
    first = emit.advance(linearPointer(emit, ref), emit.weighBits(emit.thread, weights, type));
  // Whole periods of the swizzle can be added after it.
  const int64_t swizzle = ref.view.placement.swizzle;
  const int64_t inner = swizzle == 16 ? 0 : offsets[index] % (8 * swizzle);
  Value &pointer = withinPeriod[inner];
  if (!pointer)
    pointer = swizzled(emit, ref, emit.advance(first, emit.integer(type, inner)));
  return emit.advance(pointer, emit.integer(type, offsets[index] - inner));
}

Type Addresses::wordsFor(int64_t count) const {
  const int64_t bytes = count * ref.view.elementBytes;
  return bytes <= 4 ? Type(emit.getIntegerType(8 * bytes))
                    : VectorType::get(bytes / 4, emit.getI32Type());
}

bool Addresses::allowsRun(int64_t count, int64_t common) const {
  const int64_t bytes = ref.view.elementBytes;
  if (offsets.size() % count != 0 || common % (count * bytes) != 0)
    return false;
  for (int64_t index = 0; index < std::ssize(offsets); ++index)
    if (const int64_t start = offsets[index - index % count];
        start % (count * bytes) != 0 || offsets[index] != start + index % count * bytes)
      return false;
  return true;
}

bool seeAsBytes(Emitter &emit, Reference &ref, ThreadLayout &layout) {
  const int64_t packing = ref.view.packing;
  if (packing == 1)
    return true;
  const std::optional<View> bytes = ref.view.inBytes();
  if (!bytes || ref.view.axes.simplified().digits.back().stride != 1 ||
      llvm::any_of(layout.strides, [&](int64_t stride) { return stride % packing != 0; }))
    return false;
  for (int64_t &stride : layout.strides)
    stride /= packing;
  ref = {*bytes, ref.base, emit.shiftedRight(ref.start, llvm::Log2_64(packing))};
  return true;
}

Value isFirstHolder(Emitter &emit, const ThreadLayout &layout) {
  int64_t copyBits = 0;
  for (const auto [bit, stride] : llvm::enumerate(layout.strides))
    copyBits |= (stride == 0 ? 1 : 0) << bit;
  return emit.equals(emit.masked(emit.thread, copyBits), 0);
}

Value loadElement(Emitter &emit, const Reference &ref, Value position, Type element) {
  const Value pointer = swizzled(emit, ref, linearPointer(emit, ref, position));
  Value bits = emit.make<LLVM::LoadOp>(emit.getIntegerType(8 * ref.view.elementBytes), pointer);
  if (ref.view.packing != 1)
    bits = emit.make<LLVM::LShrOp>(bits, firstBitOf(emit, ref, position));
  return element.isIntOrIndex() ? emit.resize(bits, element) : emit.reinterpret(bits, element);
}

void storeElement(Emitter &emit, const Reference &ref, Value position, Value value) {
  const Value pointer = swizzled(emit, ref, linearPointer(emit, ref, position));
  if (value.getType().isIndex())
    value = emit.resize(value, emit.getI64Type());
  else if (value.getType().getIntOrFloatBitWidth() < 8)
    value = emit.make<LLVM::ZExtOp>(emit.getI8Type(), value);
  if (ref.view.packing == 1) {
    LLVM::StoreOp::create(emit, value, pointer);
    return;
  }
  // Other threads own the rest of the byte. Neither step undoes an equal store by another thread.
  const Value shift = firstBitOf(emit, ref, position);
  const Value zeros = emit.make<LLVM::XOrOp>(
      value, emit.integer(emit.getI8Type(), (1 << 8 / ref.view.packing) - 1));
  const Value kept = emit.make<LLVM::XOrOp>(emit.make<LLVM::ShlOp>(zeros, shift),
                                            emit.integer(emit.getI8Type(), -1));
  LLVM::AtomicRMWOp::create(emit, LLVM::AtomicBinOp::_and, pointer, kept,
                            LLVM::AtomicOrdering::monotonic);
  LLVM::AtomicRMWOp::create(emit, LLVM::AtomicBinOp::_or, pointer,
                            emit.make<LLVM::ShlOp>(value, shift), LLVM::AtomicOrdering::monotonic);
}

Values loadTile(Emitter &emit, const Reference &ref, const ThreadLayout &layout, Type element) {
  if (ref.view.packing != 1)
    return loadNarrowTile(emit, ref, layout, element);
  Addresses addresses(emit, ref, layout);
  const bool usesMatrices = addresses.useMatrices();
  const Type stored = element.isInteger(1) ? emit.getI8Type() : element;
  Values values;
  for (size_t index = 0; index < addresses.size(); index += addresses.run) {
    const Value pointer = addresses.pointerTo(index);
    if (usesMatrices) {
      const Values pairs =
          emit.assemble("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {$0, $1, $2, $3}, [$4];",
                        emit.addressOf(pointer), SmallVector<Type>(4, emit.getI32Type()));
      values.append(emit.unpackAll(pairs, stored, 2));
      continue;
    }
    const Value words = emit.make<LLVM::LoadOp>(addresses.wordsFor(addresses.run), pointer,
                                                addresses.run * ref.view.elementBytes);
    values.append(emit.unpack(words, stored, addresses.run));
  }
  return emit.resizeAll(values, element);
}

void storeTile(Emitter &emit, const Reference &ref, const Tile &tile) {
  if (ref.view.packing != 1)
    return storeNarrowTile(emit, ref, tile);
  Addresses addresses(emit, ref, tile.layout);
  const bool usesMatrices = addresses.useMatrices();
  Values values = tile.values;
  for (Value &value : values)
    if (value.getType().isInteger(1))
      value = emit.make<LLVM::ZExtOp>(emit.getI8Type(), value);
  for (size_t index = 0; index < addresses.size(); index += addresses.run) {
    const Value pointer = addresses.pointerTo(index);
    const ValueRange run = ValueRange(values).slice(index, addresses.run);
    if (usesMatrices) {
      Values operands{emit.addressOf(pointer)};
      operands.append(emit.packAll(run, emit.getI32Type(), 2));
      emit.assemble("stmatrix.sync.aligned.m8n8.x4.shared.b16 [$0], {$1, $2, $3, $4};", operands);
      continue;
    }
    LLVM::StoreOp::create(emit, emit.pack(run, addresses.wordsFor(addresses.run)), pointer,
                          addresses.run * ref.view.elementBytes);
  }
}

} // namespace tilewire::mosaic
