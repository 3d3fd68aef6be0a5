// The generated definitions, and what the dialect knows of types and attributes.

#include "compiler/Dialect/MosaicGPU/IR/MosaicGPU.h"

#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/LLVMIR/LLVMTypes.h"
#include "mlir/IR/DialectImplementation.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/TypeSwitch.h"

#include <numeric>

using namespace mlir;

namespace tilewire::mosaic {
namespace {

// An entry that is neither an integer nor, where allowed, a replication becomes 0, which no layout
// accepts.
std::vector<int64_t> numbersIn(Attribute list, bool areDimensions) {
  const auto entries = dyn_cast<ArrayAttr>(list);
  if (!entries)
    return {0};
  std::vector<int64_t> numbers;
  for (const Attribute entry : entries) {
    const auto integer = dyn_cast<IntegerAttr>(entry);
    const int64_t number = integer ? integer.getValue().trySExtValue().value_or(0) : 0;
    if (const auto copies = dyn_cast<ReplicatedAttr>(entry); copies && areDimensions)
      numbers.push_back(std::max(copies.getTimes(), 0));
    else
      numbers.push_back(areDimensions ? std::min<int64_t>(number, 0) : number);
  }
  return numbers;
}

} // namespace

Space spaceOf(Type type) {
  const auto memref = dyn_cast<MemRefType>(type);
  if (!memref)
    return Space::Other;
  const Attribute space = memref.getMemorySpace();
  if (!space)
    return Space::Global;
  if (const auto named = dyn_cast<gpu::AddressSpaceAttr>(space))
    return named.getValue() == gpu::AddressSpace::Workgroup ? Space::Shared : Space::Other;
  if (isa<SmemClusterAttr>(space))
    return Space::ClusterShared;
  return isa<TmemAttr>(space) ? Space::Tensor : Space::Other;
}

int64_t storageBits(Type element) {
  if (isa<BarrierType, IndexType, LLVM::LLVMPointerType>(element))
    return 64;
  if (!element.isIntOrFloat())
    return 0;
  const int64_t bits = element.getIntOrFloatBitWidth();
  return bits == 1 ? 8 : element.isTF32() ? 32 : bits;
}

ArrayRef<int64_t> shapeOf(Value value) {
  const auto type = dyn_cast<ShapedType>(value.getType());
  return type && type.hasRank() ? type.getShape() : ArrayRef<int64_t>();
}

int64_t elementsOf(Value value) { return ShapedType::getNumElements(shapeOf(value)); }

int64_t bitsOf(Value value) { return storageBits(getElementTypeOrSelf(value)); }

bool isSharedPointer(Type type) {
  const auto pointer = dyn_cast<LLVM::LLVMPointerType>(type);
  return pointer && pointer.getAddressSpace() == 3;
}

// Anything else is returned as it is, and so matches no vector.
Type vectorFor(Type memref) {
  const auto shaped = dyn_cast<MemRefType>(memref);
  if (!shaped || !VectorType::isValidElementType(shaped.getElementType()) ||
      llvm::any_of(shaped.getShape(), [](int64_t size) { return size <= 0; }))
    return memref;
  return VectorType::get(shaped.getShape(), shaped.getElementType());
}

bool worksOnTensorMemory(Operation *op) {
  return isa<TmemAllocOp, TmemRelinquishAllocPermitOp, TmemDeallocOp, SliceTmemOp, TmemLayoutCastOp,
             AsyncLoadTmemOp, AsyncStoreTmemOp, AsyncStoreSmemToTmemOp,
             AsyncStoreScalesSmemToTmemOp, AsyncStoreSparseMetadataSmemToTmemOp, Tcgen05MmaOp,
             Tcgen05CommitArriveOp>(op);
}

int64_t defaultPacking(Value buffer) {
  if (auto allocation = buffer.getDefiningOp<TmemAllocOp>())
    return allocation.getPacking();
  return std::gcd(std::max<int64_t>(32 / bitsOf(buffer), 1), shapeOf(buffer)[1]);
}

TiledLayout toTiledLayout(TiledLayoutAttr layout) {
  TiledLayout plain{{},
                    numbersIn(layout.getWarpDims(), true),
                    numbersIn(layout.getLaneDims(), true),
                    layout.getVectorDim()};
  for (const Attribute tile : layout.getTiling())
    plain.tiling.push_back(numbersIn(tile, false));
  return plain;
}

llvm::Expected<Fragments> applyLayout(Attribute layout, ArrayRef<int64_t> shape) {
  if (const auto tiled = dyn_cast<TiledLayoutAttr>(layout))
    return toTiledLayout(tiled).apply(shape);
  const auto strided = dyn_cast<StridedFragmentsAttr>(layout);
  const auto splat = dyn_cast<SplatFragmentsAttr>(layout);
  if (!strided && !splat)
    return llvm::createStringError("it is not a layout");
  if ((strided ? strided.getShape() : splat.getShape()).asArrayRef() != shape)
    return llvm::createStringError("it is for another shape");
  return strided ? Fragments::strided(shape, strided.getVectorSize()) : Fragments::splat();
}

LogicalResult TileTransformAttr::verify(function_ref<InFlightDiagnostic()> emitError,
                                        DenseI32ArrayAttr tiling) {
  if (tiling.empty() || *llvm::min_element(tiling.asArrayRef()) <= 0)
    return emitError() << "a tile needs positive sizes";
  return success();
}

LogicalResult SwizzleTransformAttr::verify(function_ref<InFlightDiagnostic()> emitError,
                                           IntegerAttr bytes) {
  if (!llvm::is_contained({16U, 32U, 64U, 128U}, bytes.getValue().getLimitedValue()))
    return emitError() << "a swizzle is of 16, 32, 64 or 128 bytes, not " << bytes;
  return success();
}

LogicalResult SmemAllocAttr::verify(function_ref<InFlightDiagnostic()> emitError,
                                    std::optional<int64_t> alignment) {
  if (alignment && (*alignment <= 0 || !llvm::isPowerOf2_64(*alignment)))
    return emitError() << "the alignment must be a positive power of 2, not " << *alignment;
  return success();
}

} // namespace tilewire::mosaic

#include "compiler/Dialect/MosaicGPU/IR/MosaicGPUDialect.cpp.inc"
#include "compiler/Dialect/MosaicGPU/IR/MosaicGPUEnums.cpp.inc"

#define GET_ATTRDEF_CLASSES
#include "compiler/Dialect/MosaicGPU/IR/MosaicGPUAttrs.cpp.inc"

#define GET_TYPEDEF_CLASSES
#include "compiler/Dialect/MosaicGPU/IR/MosaicGPUTypes.cpp.inc"

#define GET_OP_CLASSES
#include "compiler/Dialect/MosaicGPU/IR/MosaicGPUOps.cpp.inc"

void tilewire::mosaic::MosaicGPUDialect::initialize() {
  addAttributes<
#define GET_ATTRDEF_LIST
#include "compiler/Dialect/MosaicGPU/IR/MosaicGPUAttrs.cpp.inc"
      >();
  addTypes<
#define GET_TYPEDEF_LIST
#include "compiler/Dialect/MosaicGPU/IR/MosaicGPUTypes.cpp.inc"
      >();
  addOperations<
#define GET_OP_LIST
#include "compiler/Dialect/MosaicGPU/IR/MosaicGPUOps.cpp.inc"
      >();
}
