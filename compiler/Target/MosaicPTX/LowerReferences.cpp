// Memrefs, their scalar accesses, and the casts through which code for threads sees them and tiles.

#include "compiler/Target/MosaicPTX/Lowering.h"

#include "mlir/Interfaces/ViewLikeInterface.h"

using namespace mlir;

namespace tilewire::mosaic::ptx {
namespace {

void defineAtPointer(Lowering &lowering, Value ref, Value pointer) {
  lowering.define(ref, {pointer, lowering.emit.integer(partTypesOfReference(ref)[1], 0)});
}

LogicalResult lowerSharedBuffer(Lowering &lowering, Operation *op) {
  const Value buffer = op->getResult(0);
  const Placement placement = lowering.kernel.placements.lookup(buffer);
  const int64_t alignment =
      placement.swizzle != 16
          ? 8 * placement.swizzle
          : llvm::divideCeilSigned(storageBits(getElementTypeOrSelf(buffer)), 8);
  if (placement.address % alignment != 0)
    return op->emitOpError() << "starts at byte " << placement.address << ", but its "
                             << (placement.swizzle != 16 ? "swizzle needs" : "elements need")
                             << " a multiple of " << alignment;
  defineAtPointer(
      lowering, buffer,
      lowering.emit.advance(lowering.sharedMemory, lowering.emit.i32(placement.address)));
  return success();
}

LogicalResult lowerPrivateBuffer(Lowering &lowering, Operation *op) {
  Emitter &emit = lowering.emit;
  const auto type = cast<MemRefType>(op->getResult(0).getType());
  if (spaceOf(type) != Space::Global || !type.getLayout().isIdentity())
    return notLowered(op, "with a memory space or a layout");
  defineAtPointer(lowering, op->getResult(0),
                  lowering.privateMemory(emit.getIntegerType(storageBits(type.getElementType())),
                                         type.getNumElements()));
  return success();
}

LogicalResult forwardReference(Lowering &lowering, Operation *op) {
  lowering.define(op->getResult(0), lowering.partsOf(op->getOperand(0)));
  return success();
}

Value positionOf(Lowering &lowering, Value ref, ArrayRef<OpFoldResult> indices) {
  Emitter &emit = lowering.emit;
  const Type type = lowering.partsOf(ref)[1].getType();
  Value position = emit.integer(type, 0);
  for (const auto [index, stride] : llvm::zip(indices, stridesOf(ref))) {
    if (const std::optional<int64_t> constant = getConstantIntValue(index))
      position = emit.add(position, *constant * stride);
    else
      position = emit.add(
          position, emit.times(emit.resize(lowering.scalar(cast<Value>(index)), type), stride));
  }
  return position;
}

LogicalResult lowerSubview(Lowering &lowering, Operation *op) {
  const Value source = op->getOperand(0);
  Values parts = lowering.partsOf(source);
  const auto offsets = cast<OffsetSizeAndStrideOpInterface>(op).getMixedOffsets();
  parts[1] = lowering.emit.add(parts[1], positionOf(lowering, source, offsets));
  lowering.define(op->getResult(0), parts);
  return success();
}

LogicalResult lowerClusterRef(Lowering &lowering, GetClusterRefOp op) {
  Values parts = lowering.partsOf(op.getSource());
  const Value rank =
      rankInCluster(lowering, {lowering.scalar(op.getX()), lowering.scalar(op.getY()),
                               lowering.scalar(op.getZ())});
  parts[0] = lowering.emit.pointerTo(addressInBlock(lowering.emit, parts[0], rank), kClusterSpace);
  lowering.define(op, parts);
  return success();
}

LogicalResult lowerScalarAccess(Lowering &lowering, Operation *op) {
  Emitter &emit = lowering.emit;
  const unsigned first = op->getNumResults() == 0 ? 1 : 0;
  const Value memref = op->getOperand(first);
  const Reference ref = lowering.reference(memref);
  const SmallVector<OpFoldResult> indices(op->getOperands().drop_front(first + 1));
  const Value position = positionOf(lowering, memref, indices);
  const Type element = Lowering::carrier(getElementTypeOrSelf(memref));
  if (!element.isIntOrIndexOrFloat())
    return notLowered(op, "of this element type");
  if (first == 0)
    lowering.define(op->getResult(0), {loadElement(emit, ref, position, element)});
  else
    storeElement(emit, ref, position, lowering.scalar(op->getOperand(0)));
  return success();
}

LogicalResult lowerRegisterCast(Lowering &lowering, UnrealizedConversionCastOp op) {
  Emitter &emit = lowering.emit;
  const bool takesApart = op.getNumOperands() == 1 && isTile(op.getOperand(0));
  const Value value = takesApart ? op.getOperand(0) : op.getResult(0);
  const ValueRange registers = takesApart ? ValueRange(op.getOutputs()) : op.getInputs();
  const auto type = cast<VectorType>(value.getType());
  const Type element = Lowering::carrier(type.getElementType());
  if (!op->hasAttr("layout"))
    return notLowered(op, "with no `layout`");
  if (op->hasAttrOfType<SplatFragmentsAttr>("layout")) {
    if (lowering.isSpread(value) || registers.size() != 1 ||
        registers[0].getType() != type.getElementType())
      return op.emitOpError("has a layout or registers that are not those of its vector");
    lowering.define(op.getResult(0), lowering.partsOf(op.getOperand(0)));
    return success();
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
  if ((lowering.isSpread(value) && layout != lowering.layoutOf(value)) ||
      std::ssize(registers) != fragments->registers.size() || !llvm::all_of(registers, isRegister))
    return op.emitOpError("has a layout or registers that are not those of its vector");

  Tile tile{layout, layout.held(elementsOf(value)), {}};
  tile.values.resize(tile.positions.size());
  if (takesApart)
    tile = lowering.tile(value, layout);
  for (const auto [index, each] : llvm::enumerate(registers)) {
    Values elements =
        takesApart ? Values(width) : emit.unpack(lowering.scalar(each), element, width);
    for (const auto [place, scalar] : llvm::enumerate(elements)) {
      const int64_t position =
          evaluate(fragments->registers, index) + evaluate(fragments->vector, place);
      Value &held =
          tile.values[llvm::lower_bound(tile.positions, position) - tile.positions.begin()];
      (takesApart ? scalar : held) = takesApart ? held : scalar;
    }
    if (takesApart)
      lowering.define(each, {emit.pack(elements, Lowering::carrier(each.getType()))});
  }
  if (!takesApart)
    lowering.define(value, tile.values);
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

LogicalResult lowerCast(Lowering &lowering, UnrealizedConversionCastOp op) {
  Emitter &emit = lowering.emit;
  if ((op.getNumOperands() == 1 && isTile(op.getOperand(0))) ||
      (op.getNumResults() == 1 && isTile(op.getResult(0))))
    return lowerRegisterCast(lowering, op);
  if (op.getNumOperands() != 1 || op.getNumResults() != 1)
    return notLowered(op, "of several values");
  const Value from = op.getOperand(0);
  const Value to = op.getResult(0);
  const auto source = dyn_cast<MemRefType>(from.getType());
  const auto target = dyn_cast<MemRefType>(to.getType());
  if (source && !lowering.reference(from).view.isSeparable())
    return op.emitOpError("takes the address of a reference that may cover parts of tiles");
  if (source && !lowering.reference(from).view.inBytes())
    return op.emitOpError("takes the address of a reference that may cover parts of bytes");

  // The result sees memory as it is, from the first element on.
  Value pointer = source ? linearPointer(emit, lowering.reference(from)) : lowering.scalar(from);
  if (target) {
    const Type wanted = partTypesOfReference(to)[0];
    if (isDescriptor(pointer.getType(), wanted, target.getRank())) {
      const Value offset = emit.make<LLVM::ExtractValueOp>(pointer, ArrayRef<int64_t>{2});
      pointer = emit.advance(
          emit.make<LLVM::ExtractValueOp>(pointer, ArrayRef<int64_t>{1}),
          emit.shiftedRight(emit.times(offset, storageBits(target.getElementType())), 3));
    }
    if (pointer.getType() != wanted)
      return notLowered(op, "between these types");
    defineAtPointer(lowering, to, pointer);
  } else if (to.getType() == pointer.getType()) {
    lowering.define(to, {pointer});
  } else if (source && isDescriptor(to.getType(), pointer.getType(), source.getRank())) {
    lowering.define(to, {descriptorOf(emit, lowering.reference(from).view, pointer, to.getType())});
  } else {
    return notLowered(op, "between these types");
  }
  return success();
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

Value rankInCluster(Lowering &lowering, std::array<Value, 3> coordinates) {
  Emitter &emit = lowering.emit;
  Value rank = emit.i32(0);
  for (const int axis : {2, 1, 0})
    if (const int64_t size = lowering.kernel.cluster[axis]; size != 1)
      rank = emit.add(emit.times(rank, size),
                      coordinates[axis] ? coordinates[axis]
                                        : emit.special("cluster.ctaid." + Twine("xyz"[axis])));
  return rank;
}

Value addressInBlock(Emitter &emit, Value pointer, Value rank) {
  return emit.compute("mapa.shared::cluster.u32 $0, $1, $2;", {emit.addressOf(pointer), rank},
                      emit.getI32Type());
}

ArrayRef<Rule> referenceRules() {
  static constexpr auto kRules = std::to_array<Rule>({
      {"mosaic_gpu.slice_smem mosaic_gpu.alloc_smem", lowerSharedBuffer},
      {"memref.alloca", lowerPrivateBuffer},
      {"mosaic_gpu.with_transforms mosaic_gpu.reinterpret_cast memref.cast memref.transpose "
       "memref.expand_shape memref.collapse_shape memref.assume_alignment",
       forwardReference},
      {"memref.subview", lowerSubview},
      {"memref.load memref.store", lowerScalarAccess},
      ruleFor<GetClusterRefOp, lowerClusterRef>(),
      ruleFor<UnrealizedConversionCastOp, lowerCast>(),
  });
  return kRules;
}

} // namespace tilewire::mosaic::ptx
