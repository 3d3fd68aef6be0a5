// Memrefs, their scalar accesses, and the casts through which code for threads sees them and tiles.

#include "compiler/Conversion/MosaicToNVVM/Emitter.h"

#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;

namespace tilewire::mosaic {
namespace {

LogicalResult replaceByPointer(Emitter &emit, Operation *op, Value pointer) {
  return emit.replace(op, {pointer, emit.integer(partTypesOfReference(op->getResult(0))[1], 0)});
}

LogicalResult lowerSharedBuffer(Emitter &emit, Operation *op) {
  const Value buffer = op->getResult(0);
  const Placement placement = Placement::of(buffer);
  const int64_t alignment =
      placement.swizzle != 16 ? 8 * placement.swizzle : llvm::divideCeilSigned(bitsOf(buffer), 8);
  if (placement.address % alignment != 0)
    return op->emitOpError() << "starts at byte " << placement.address << ", but its "
                             << (placement.swizzle != 16 ? "swizzle needs" : "elements need")
                             << " a multiple of " << alignment;
  return replaceByPointer(emit, op, emit.advance(emit.sharedMemory, emit.i32(placement.address)));
}

LogicalResult lowerPrivateBuffer(Emitter &emit, memref::AllocaOp op) {
  const MemRefType type = op.getType();
  if (spaceOf(type) != Space::Global || !type.getLayout().isIdentity())
    return notLowered(op, "with a memory space or a layout");
  return replaceByPointer(emit, op,
                          emit.privateMemory(emit.getIntegerType(bitsOf(op)), elementsOf(op)));
}

Value indexOf(Emitter &emit, OpFoldResult index, Type type) {
  const std::optional<int64_t> constant = getConstantIntValue(index);
  return constant ? emit.integer(type, *constant)
                  : emit.resize(emit.scalar(cast<Value>(index)), type);
}

Value positionOf(Emitter &emit, Value ref, ArrayRef<OpFoldResult> indices) {
  const Type type = emit.partsOf(ref)[1].getType();
  Value position = emit.integer(type, 0);
  for (const auto [index, stride] : llvm::zip(indices, stridesOf(ref)))
    position = emit.add(position, emit.times(indexOf(emit, index, type), stride));
  return position;
}

LogicalResult lowerTensorSubview(Emitter &emit, memref::SubViewOp op) {
  const TensorLayout layout = tensorLayoutOf(op.getSource());
  Value position = emit.i32(0);
  for (const auto [offset, size] : llvm::zip(op.getMixedOffsets(), layout.shape))
    position = emit.add(emit.times(position, size), indexOf(emit, offset, emit.getI32Type()));
  const Value columns = emit.shiftedRight(emit.evaluate(layout.order, position),
                                          llvm::Log2_64(layout.placesInColumn()));
  return emit.replace(op, {emit.add(emit.scalar(op.getSource()), columns)});
}

LogicalResult lowerSubview(Emitter &emit, memref::SubViewOp op) {
  if (isInTensorMemory(op))
    return lowerTensorSubview(emit, op);
  Values parts = emit.partsOf(op.getSource());
  parts[1] = emit.add(parts[1], positionOf(emit, op.getSource(), op.getMixedOffsets()));
  return emit.replace(op, parts);
}

// A `memref.view` sees the bytes as they lie, and is a buffer of its own.
LogicalResult lowerByteView(Emitter &emit, memref::ViewOp op) {
  const View view = View::of(op);
  if (const int64_t swizzle = view.placement.swizzle;
      swizzle != 16 && view.bufferAlignment % (8 * swizzle) != 0)
    return op.emitOpError() << "must start at a multiple of " << 8 * swizzle
                            << " bytes for its swizzle. If it does, say so with `assume_multiple`.";
  const Reference bytes = emit.reference(op.getSource());
  const Value shift = indexOf(emit, op.getByteShift(), bytes.start.getType());
  return replaceByPointer(emit, op, emit.advance(linearPointer(emit, bytes), shift));
}

LogicalResult lowerClusterRef(Emitter &emit, GetClusterRefOp op) {
  Values parts = emit.partsOf(op.getSource());
  const Value rank =
      rankInCluster(emit, {emit.scalar(op.getX()), emit.scalar(op.getY()), emit.scalar(op.getZ())});
  parts[0] = emit.pointerTo(addressInBlock(emit, parts[0], rank), kClusterSpace);
  return emit.replace(op, parts);
}

LogicalResult lowerScalarAccess(Emitter &emit, Operation *op) {
  const unsigned first = op->getNumResults() == 0 ? 1 : 0;
  const Value memref = op->getOperand(first);
  const Reference ref = emit.reference(memref);
  const SmallVector<OpFoldResult> indices(op->getOperands().drop_front(first + 1));
  const Value position = positionOf(emit, memref, indices);
  const Type element = carrier(getElementTypeOrSelf(memref));
  if (!element.isIntOrIndexOrFloat())
    return notLowered(op, "of this element type");
  if (first == 0)
    return emit.replace(op, {loadElement(emit, ref, position, element)});
  storeElement(emit, ref, position, emit.scalar(op->getOperand(0)));
  return success();
}

// A thread's own `vector.load` or `vector.store`, of a block in the last dimensions.
LogicalResult lowerRegisterAccess(Emitter &emit, Operation *op) {
  const unsigned first = op->getNumResults() == 0 ? 1 : 0;
  const Value memref = op->getOperand(first);
  const Value moved = first == 0 ? op->getResult(0) : op->getOperand(0);
  const Type element = carrier(getElementTypeOrSelf(moved));
  if (isTile(moved) || shapeOf(moved).size() > shapeOf(memref).size() ||
      !element.isIntOrIndexOrFloat() ||
      isa<VectorType>(cast<MemRefType>(memref.getType()).getElementType()))
    return notLowered(op, "of anything but a thread's own numbers");
  const Reference ref = emit.reference(memref);
  const Value start =
      positionOf(emit, memref, SmallVector<OpFoldResult>(op->getOperands().drop_front(first + 1)));
  const int64_t count = elementsOf(moved);
  Values elements = first == 0 ? Values(count) : emit.unpack(emit.scalar(moved), element, count);
  IndexMap block;
  for (const auto [size, axis] :
       llvm::zip(shapeOf(moved), ArrayRef(ref.view.axes.digits).take_back(shapeOf(moved).size())))
    block.digits.push_back({size, axis.stride});
  for (const auto [index, each] : llvm::enumerate(elements)) {
    const Value position = emit.add(start, evaluate(block, index));
    if (first == 0)
      each = loadElement(emit, ref, position, element);
    else
      storeElement(emit, ref, position, each);
  }
  return first == 0 ? emit.replace(op, {emit.pack(elements, carrier(moved.getType()))}) : success();
}

LogicalResult lowerRegisterCast(Emitter &emit, UnrealizedConversionCastOp op) {
  const bool takesApart = op.getNumOperands() == 1 && isTile(op.getOperand(0));
  const Value value = takesApart ? op.getOperand(0) : op.getResult(0);
  const ValueRange registers = takesApart ? ValueRange(op.getOutputs()) : op.getInputs();
  const auto type = cast<VectorType>(value.getType());
  const Type element = carrier(type.getElementType());
  if (!op->hasAttr("layout"))
    return notLowered(op, "with no `layout`");
  if (op->hasAttrOfType<SplatFragmentsAttr>("layout")) {
    if (isSpread(value) || registers.size() != 1 || registers[0].getType() != type.getElementType())
      return op.emitOpError("has a layout or registers that are not those of its vector");
    return emit.replace(op, emit.partsOf(op.getOperand(0)));
  }
  llvm::Expected<Fragments> fragments = applyLayout(op->getAttr("layout"), type.getShape());
  if (!fragments)
    return op.emitOpError() << "has a bad layout: " << llvm::toString(fragments.takeError());
  const ThreadLayout layout = ThreadLayout::of(*fragments);
  const int64_t width = fragments->vector.size();
  const auto isRegister = [&](Value each) {
    return getElementTypeOrSelf(each) == type.getElementType() && elementsOf(each) == width &&
           !isTile(each);
  };
  if ((isSpread(value) && layout != layoutOf(value)) ||
      std::ssize(registers) != fragments->registers.size() || !llvm::all_of(registers, isRegister))
    return op.emitOpError("has a layout or registers that are not those of its vector");

  Tile tile{layout, layout.held(elementsOf(value)), {}};
  tile.values.resize(tile.positions.size());
  if (takesApart)
    tile = emit.tile(value, layout);
  for (const auto [index, each] : llvm::enumerate(registers)) {
    Values elements = takesApart ? Values(width) : emit.unpack(emit.scalar(each), element, width);
    for (const auto [place, scalar] : llvm::enumerate(elements)) {
      const int64_t position =
          evaluate(fragments->registers, index) + evaluate(fragments->vector, place);
      Value &held =
          tile.values[llvm::lower_bound(tile.positions, position) - tile.positions.begin()];
      (takesApart ? scalar : held) = takesApart ? held : scalar;
    }
    if (takesApart)
      emit.define(each, {emit.pack(elements, carrier(each.getType()))});
  }
  if (!takesApart)
    emit.define(value, tile.values);
  return success();
}

// As MLIR's lowering of memrefs would have it: two pointers, an offset, the sizes and the strides.
Value descriptorOf(Emitter &emit, const View &view, Value pointer, Type type) {
  Value descriptor = emit.make<LLVM::PoisonOp>(type);
  const auto set = [&](ArrayRef<int64_t> place, Value value) {
    descriptor = emit.make<LLVM::InsertValueOp>(descriptor, value, place);
  };
  set({0}, pointer);
  set({1}, pointer);
  set({2}, emit.integer(emit.getI64Type(), 0));
  int64_t axis = 0;
  for (const Digit &digit : view.axes.digits) {
    set({3, axis}, emit.integer(emit.getI64Type(), digit.size));
    set({4, axis++}, emit.integer(emit.getI64Type(), digit.stride));
  }
  return descriptor;
}

bool isDescriptor(Type type, Type pointer, int64_t rank) {
  const Type word = IntegerType::get(type.getContext(), 64);
  SmallVector<Type> fields{pointer, pointer, word};
  if (rank != 0)
    fields.append(2, LLVM::LLVMArrayType::get(word, rank));
  return type == LLVM::LLVMStructType::getLiteral(type.getContext(), fields);
}

LogicalResult lowerCast(Emitter &emit, UnrealizedConversionCastOp op) {
  if ((op.getNumOperands() == 1 && isTile(op.getOperand(0))) ||
      (op.getNumResults() == 1 && isTile(op.getResult(0))))
    return lowerRegisterCast(emit, op);
  if (op.getNumOperands() != 1 || op.getNumResults() != 1)
    return notLowered(op, "of several values");
  const Value from = op.getOperand(0);
  const Value to = op.getResult(0);
  const auto source = dyn_cast<MemRefType>(from.getType());
  const auto target = dyn_cast<MemRefType>(to.getType());
  if (source && !emit.reference(from).view.isSeparable())
    return op.emitOpError("takes the address of a reference that may cover parts of tiles");
  if (source && !emit.reference(from).view.inBytes())
    return op.emitOpError("takes the address of a reference that may cover parts of bytes");

  // The result sees memory as it is, from the first element on.
  Value pointer = source ? linearPointer(emit, emit.reference(from)) : emit.scalar(from);
  if (target) {
    const Type wanted = partTypesOfReference(to)[0];
    if (isDescriptor(pointer.getType(), wanted, target.getRank())) {
      const Value offset = emit.make<LLVM::ExtractValueOp>(pointer, ArrayRef<int64_t>{2});
      pointer = emit.advance(
          emit.make<LLVM::ExtractValueOp>(pointer, ArrayRef<int64_t>{1}),
          emit.shiftedRight(emit.times(offset, storageBits(target.getElementType())), 3));
    }
    if (pointer.getType() == wanted)
      return replaceByPointer(emit, op, pointer);
  } else if (to.getType() == pointer.getType()) {
    return emit.replace(op, {pointer});
  } else if (source && isDescriptor(to.getType(), pointer.getType(), source.getRank())) {
    return emit.replace(op, {descriptorOf(emit, View::of(from), pointer, to.getType())});
  }
  return notLowered(op, "between these types");
}

} // namespace

SmallVector<Type> partTypesOfReference(Value ref) {
  const Space space = spaceOf(ref.getType());
  const unsigned number = space == Space::Global   ? 0
                          : space == Space::Shared ? kSharedSpace
                                                   : kClusterSpace;
  return {LLVM::LLVMPointerType::get(ref.getContext(), number),
          IntegerType::get(ref.getContext(), space == Space::Global ? 64 : 32)};
}

Value linearPointer(Emitter &emit, const Reference &ref, Value position) {
  position = position ? emit.add(ref.start, position) : ref.start;
  if (const IndexMap &order = ref.view.placement.order; !order.digits.empty())
    position = emit.evaluate(order, position);
  position = emit.shiftedRight(position, llvm::Log2_64(ref.view.packing));
  return emit.advance(ref.base, emit.times(position, ref.view.elementBytes));
}

// Bits 4 and up of the address are flipped by as many bits from 7 up.
Value swizzled(Emitter &emit, const Reference &ref, Value pointer) {
  const int64_t swizzle = ref.view.placement.swizzle;
  if (swizzle == 16)
    return pointer;
  const Value address = emit.addressOf(pointer);
  const Value flips = emit.masked(emit.shiftedRight(address, 3), swizzle - 16);
  return emit.pointerTo(emit.make<LLVM::XOrOp>(address, flips), ref.space());
}

Value rankInCluster(Emitter &emit, std::array<Value, 3> coordinates) {
  Value rank = emit.i32(0);
  for (const int axis : {2, 1, 0})
    if (const int64_t size = emit.kernel.cluster[axis]; size != 1)
      rank = emit.add(emit.times(rank, size),
                      coordinates[axis] ? coordinates[axis] : emit.blockInCluster(axis));
  return rank;
}

Value addressInBlock(Emitter &emit, Value pointer, Value rank) {
  return emit.compute("mapa.shared::cluster.u32 $0, $1, $2;", {emit.addressOf(pointer), rank},
                      emit.getI32Type());
}

void addReferenceRules(Rules &rules) {
  rules.add(lowerByteView, lowerClusterRef, lowerCast, lowerPrivateBuffer, lowerSubview);
  rules.addFor<SliceSmemOp, AllocSmemOp>(lowerSharedBuffer);
  rules.addFor<memref::LoadOp, memref::StoreOp>(lowerScalarAccess);
  rules.addFor<vector::LoadOp, vector::StoreOp>(lowerRegisterAccess);
}

} // namespace tilewire::mosaic
