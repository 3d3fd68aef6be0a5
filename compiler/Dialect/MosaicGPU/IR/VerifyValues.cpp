// Verifies matrix products, the shapes of vectors, and what enters and leaves a region.

#include "compiler/Dialect/MosaicGPU/IR/MosaicGPU.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/SetVector.h"

using namespace mlir;

namespace tilewire::mosaic {
namespace {

// A sparse `a` lacks half of the contracting dimension, and a pair of blocks shares `b`.
struct ProductRules {
  int64_t rowMultiple = 1, kFactor = 1, nFactor = 1;
};

// Pallas writes a few products that the dialect's documentation forbids, and only its modules may.
bool isFromPallas(Operation *op) {
  const auto module = op->getParentOfType<ModuleOp>();
  return module && module->hasAttr("tilewire.parameters");
}

bool isEightBitFloat(Value value) {
  return isa<Float8E4M3FNType, Float8E5M2Type>(getElementTypeOrSelf(value));
}

// Every product has the accumulator, `a` and `b` as its first operands.
LogicalResult verifyProduct(Operation *op, ProductRules rules) {
  const ArrayRef<int64_t> sum = shapeOf(op->getOperand(0));
  const ArrayRef<int64_t> a = shapeOf(op->getOperand(1));
  const ArrayRef<int64_t> b = shapeOf(op->getOperand(2));
  const bool mayDiffer = !isa<MmaOp>(op) && isFromPallas(op) &&
                         llvm::all_of(op->getOperands().slice(1, 2), isEightBitFloat);
  if (!mayDiffer && failed(verifySameElements(op, op->getOperand(1), op->getOperand(2))))
    return failure();
  if (ShapedType::isDynamicShape(sum) || ShapedType::isDynamicShape(a) ||
      ShapedType::isDynamicShape(b))
    return op->emitOpError("needs static shapes");
  if (a[0] != sum[0])
    return op->emitOpError() << "`a` must have the accumulator's " << sum[0] << " rows, not "
                             << a[0];
  if (b[0] != a[1] * rules.kFactor)
    return op->emitOpError() << "`b` must have " << a[1] * rules.kFactor
                             << " rows to match `a`, not " << b[0];
  if (sum[1] != b[1] * rules.nFactor)
    return op->emitOpError() << "the accumulator must have " << b[1] * rules.nFactor
                             << " columns to match `b`, not " << sum[1];
  if (sum[0] % rules.rowMultiple != 0)
    return op->emitOpError() << "the accumulator's rows must be a multiple of " << rules.rowMultiple
                             << ", not " << sum[0];
  return success();
}

// The narrowest swizzle is of 16 bytes.
LogicalResult verifySwizzleGroups(Operation *op, TypedValue<MemRefType> b) {
  const int64_t bits = llvm::PowerOf2Ceil(storageBits(b.getType().getElementType()));
  for (const int64_t size : b.getType().getShape())
    if (size * bits % 128 != 0)
      return op->emitOpError() << "each dimension of `b` must be a multiple of 16 bytes, but it is "
                               << b.getType();
  return verifySpace(op, "b", b, Space::Shared);
}

LogicalResult verifyHalfPrecision(Operation *op, Value a, StringRef place) {
  if (isa<Float16Type, BFloat16Type>(getElementTypeOrSelf(a)) ||
      (bitsOf(a) == 8 && isFromPallas(op)))
    return success();
  return op->emitOpError() << "`a` must be f16 or bf16 when it is in " << place << ", but is "
                           << a.getType();
}

LogicalResult verifyTypes(Operation *op, StringRef what, TypeRange found, TypeRange wanted) {
  if (llvm::equal(found, wanted))
    return success();
  return op->emitOpError() << what << " must have the types (" << wanted << "), not (" << found
                           << ")";
}

LogicalResult verifyBuffer(Operation *op, StringRef name, Value buffer) {
  if (failed(verifySpace(op, name, buffer, Space::Shared)))
    return failure();
  if (!cast<MemRefType>(buffer.getType()).hasStaticShape())
    return op->emitOpError() << "`" << name << "` must have a static shape, but is "
                             << buffer.getType();
  return success();
}

bool canHoldAddress(Value value) {
  return isa<BaseMemRefType, LLVM::LLVMPointerType, LLVM::LLVMStructType>(value.getType());
}

// Follows the addresses of a scope's buffers through views, casts and regions.
LogicalResult verifyNoEscape(Operation *scope, ValueRange buffers) {
  for (const Value result : scope->getResults())
    if (isa<BaseMemRefType>(result.getType()))
      return scope->emitOpError() << "cannot return " << result.getType()
                                  << ": a reference may not escape its scope";
  llvm::SetVector<Value> addresses(buffers.begin(), buffers.end());
  const auto follow = [&](ValueRange values) {
    addresses.insert_range(llvm::make_filter_range(values, canHoldAddress));
  };
  // NOLINTNEXTLINE(modernize-loop-convert): the set grows.
  for (size_t next = 0; next < addresses.size(); ++next) {
    const Value address = addresses[next];
    for (OpOperand &use : address.getUses()) {
      Operation *user = use.getOwner();
      if (user->hasTrait<OpTrait::IsTerminator>())
        user = user->getParentOp();
      const bool isStored =
          use.getOperandNumber() == 0 && isa<memref::StoreOp, LLVM::StoreOp>(user);
      if (user == scope || isStored)
        return use.getOwner()->emitOpError("lets a scoped allocation escape its scope");
      follow(user->getResults());
      for (Region &region : user->getRegions())
        if (!region.empty())
          follow(region.getArguments());
    }
  }
  return success();
}

LogicalResult verifyReturn(Operation *op) {
  return verifyTypes(op, "its operands", op->getOperandTypes(),
                     op->getParentOp()->getResultTypes());
}

} // namespace

LogicalResult MmaOp::verify() {
  if (isa<IntegerType>(getElementTypeOrSelf(getA())) != getType().getElementType().isInteger())
    return emitOpError() << "cannot add products of " << getElementTypeOrSelf(getA()) << " to "
                         << getType();
  return verifyProduct(*this, {});
}

LogicalResult WgmmaOp::verify() {
  if (failed(verifyProduct(*this, {.rowMultiple = 64})) ||
      failed(verifySwizzleGroups(*this, getB())))
    return failure();
  if (!isa<VectorType>(getA().getType()))
    return verifySpace(*this, "a", getA(), Space::Shared);
  if (bitsOf(getA()) > 16)
    return emitOpError("needs `a` to have 8 bits, or to be f16 or bf16 when it is in registers");
  return success();
}

LogicalResult Tcgen05MmaOp::verify() {
  const TypedValue<MemRefType> metadata = getASparseMetadata();
  if (failed(verifyProduct(*this, {32, metadata ? 2 : 1, getCollective() ? 2 : 1})) ||
      failed(verifySwizzleGroups(*this, getB())))
    return failure();
  if (static_cast<bool>(getAScale()) != static_cast<bool>(getBScale()))
    return emitOpError("needs both scales or neither");
  for (const auto &[name, ref] : {std::pair("accumulator", getAccumulator()),
                                  {"a_scale", getAScale()},
                                  {"b_scale", getBScale()},
                                  {"a_sparse_metadata", metadata}})
    if (ref && failed(verifySpace(*this, name, ref, Space::Tensor)))
      return failure();
  if (metadata && metadata.getType().getShape() != getA().getType().getShape())
    return emitOpError() << "`a_sparse_metadata` must have the shape of `a`, but is "
                         << metadata.getType();
  return spaceOf(getA().getType()) == Space::Tensor
             ? verifyHalfPrecision(*this, getA(), "TMEM")
             : verifySpace(*this, "a", getA(), Space::Shared);
}

LogicalResult BroadcastInDimOp::verify() {
  const ArrayRef<int64_t> before = getOperand().getType().getShape();
  const ArrayRef<int64_t> after = getType().getShape();
  if (before.empty() || before.size() != getBroadcastDimensions().size())
    return emitOpError() << "needs one of `broadcast_dimensions` for each of the operand's "
                         << before.size() << " dimensions, and at least one";
  int64_t last = -1;
  for (const auto [size, dimension] : llvm::zip(before, getBroadcastDimensions())) {
    if (dimension <= std::exchange(last, dimension) || dimension >= std::ssize(after))
      return emitOpError() << "`broadcast_dimensions` must increase, from 0 to below "
                           << after.size();
    if (size != 1 && size != after[dimension])
      return emitOpError() << "cannot broadcast a dimension of " << size << " to "
                           << after[dimension];
  }
  return verifySameElements(*this, getOperand(), getResult());
}

LogicalResult BroadcastedIotaOp::verify() {
  if (getDimension() >= getType().getRank())
    return emitOpError() << "has no dimension " << getDimension() << " in " << getType();
  return success();
}

LogicalResult VectorConcatOp::inferReturnTypes(MLIRContext *, std::optional<Location> location,
                                               Adaptor adaptor, SmallVectorImpl<Type> &types) {
  const ValueRange parts = adaptor.getParts();
  auto first = parts.empty() ? nullptr : dyn_cast<VectorType>(parts[0].getType());
  const int64_t dimension = adaptor.getDimension();
  if (!first || dimension >= first.getRank())
    return emitOptionalError(location, "needs vectors that have a dimension ", dimension);
  SmallVector<int64_t> shape(first.getShape());
  int64_t total = 0;
  for (const Type type : parts.getTypes()) {
    const auto part = dyn_cast<VectorType>(type);
    if (part && part.getRank() == first.getRank())
      shape[dimension] = part.getDimSize(dimension);
    if (type != VectorType::get(shape, first.getElementType()))
      return emitOptionalError(location, "cannot join ", type, " to ", first, " along dimension ",
                               dimension);
    total += shape[dimension];
  }
  shape[dimension] = total;
  types.push_back(VectorType::get(shape, first.getElementType()));
  return success();
}

LogicalResult OptimizationBarrierOp::inferReturnTypes(MLIRContext *,
                                                      std::optional<Location> location,
                                                      Adaptor adaptor,
                                                      SmallVectorImpl<Type> &types) {
  if (adaptor.getInputs().empty())
    return emitOptionalError(location, "needs an operand");
  llvm::append_range(types, adaptor.getInputs().getTypes());
  return success();
}

LogicalResult AllocSmemOp::verify() {
  if (!(*this)->getParentOfType<AllocaScopeOp>())
    return emitOpError("must be inside an `alloca_scope`");
  if (failed(SmemAllocAttr::verify([&] { return emitOpError(); }, getAlignment())))
    return failure();
  return verifyBuffer(*this, "result", getResult());
}

LogicalResult AllocaScopeOp::verifyRegions() {
  SmallVector<Value> buffers;
  walk([&](AllocSmemOp allocation) {
    if (allocation->getParentOfType<AllocaScopeOp>() == *this)
      buffers.push_back(allocation);
  });
  if (failed(verifyTypes(*this, "its block's arguments", getBody().getArgumentTypes(), {})))
    return failure();
  return verifyNoEscape(*this, buffers);
}

LogicalResult RunScopedOp::verifyRegions() {
  if (getBufferAttrs().size() != getBody().getNumArguments())
    return emitOpError() << "has " << getBufferAttrs().size() << " `buffer_attrs` for "
                         << getBody().getNumArguments() << " buffers";
  for (const Value buffer : getBody().getArguments())
    if (failed(verifyBuffer(*this, "buffer", buffer)))
      return failure();
  return verifyNoEscape(*this, getBody().getArguments());
}

LogicalResult AllocaScopeReturnOp::verify() { return verifyReturn(*this); }

LogicalResult ReturnOp::verify() { return verifyReturn(*this); }

LogicalResult CustomPrimitiveOp::verify() {
  const auto inputs = getInputs().getTypes();
  const auto isShared = [](Type type) { return spaceOf(type) == Space::Shared; };
  const auto mayReturn = [&](Type type) {
    return isa<VectorType>(type) ||
           (type.isIntOrIndexOrFloat() && (*this)->hasAttr("tilewire.returns_scalars"));
  };
  if (!llvm::all_of(getResultTypes(), mayReturn))
    return emitOpError("can return only vectors");
  if (std::cmp_not_equal(llvm::count_if(inputs, llvm::IsaPred<VectorType>), getInLayouts().size()))
    return emitOpError("needs one of `in_layouts` for each vector operand");
  if (std::cmp_not_equal(llvm::count_if(inputs, isShared), getInTransforms().size()))
    return emitOpError("needs one of `in_transforms` for each operand in SMEM");
  if (std::cmp_not_equal(llvm::count_if(getResultTypes(), llvm::IsaPred<VectorType>),
                         getOutLayouts().size()))
    return emitOpError("needs one of `out_layouts` for each result that is a vector");
  return success();
}

LogicalResult WarpMapOp::verify() {
  if (llvm::any_of(getInputs().getTypes(), llvm::IsaPred<VectorType>))
    return emitOpError("cannot take a vector, which belongs to the whole warpgroup");
  return success();
}

} // namespace tilewire::mosaic
