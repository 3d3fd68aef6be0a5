// The `mosaic_gpu` dialect: kernels written for warpgroups.

#ifndef TILEWIRE_COMPILER_DIALECT_MOSAICGPU_IR_MOSAICGPU_H
#define TILEWIRE_COMPILER_DIALECT_MOSAICGPU_IR_MOSAICGPU_H

#include "compiler/Dialect/MosaicGPU/IR/Layout.h"

#include "mlir/Bytecode/BytecodeOpInterface.h"
#include "mlir/IR/Builders.h"
#include "mlir/IR/BuiltinTypes.h"
#include "mlir/IR/Dialect.h"
#include "mlir/IR/OpImplementation.h"
#include "mlir/Interfaces/ControlFlowInterfaces.h"
#include "mlir/Interfaces/InferTypeOpInterface.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"

namespace tilewire::mosaic {

// The shared memory and the tensor memory of one block, on Hopper and Blackwell.
inline constexpr int64_t kMaxSharedBytes = 227 * 1024, kTensorMemoryColumns = 512;

// `Other` is also the space of what is not a memref.
enum class Space : uint8_t { Global, Shared, ClusterShared, Tensor, Other };

Space spaceOf(mlir::Type type);
inline bool isInTensorMemory(mlir::Value ref) { return spaceOf(ref.getType()) == Space::Tensor; }
// The bits that a scalar takes in memory, or 0 for a type that cannot be stored.
int64_t storageBits(mlir::Type element);
// A scalar has an empty shape, and one element.
llvm::ArrayRef<int64_t> shapeOf(mlir::Value value);
int64_t elementsOf(mlir::Value value);
// The `storageBits` of each element.
int64_t bitsOf(mlir::Value value);
bool isSharedPointer(mlir::Type type);
mlir::Type vectorFor(mlir::Type memref);

bool worksOnTensorMemory(mlir::Operation *op);
// How many elements share a cell, in a buffer of tensor memory that is given no layout. A slice is
// packed if it can be, so that it never overlaps more than was meant.
int64_t defaultPacking(mlir::Value buffer);

class TiledLayoutAttr;
TiledLayout toTiledLayout(TiledLayoutAttr layout);
// What a splat, strided or tiled layout does with a vector of this shape.
llvm::Expected<Fragments> applyLayout(mlir::Attribute layout, llvm::ArrayRef<int64_t> shape);

// For verifiers. `name` is that of the operand.
mlir::LogicalResult verifySpace(mlir::Operation *op, llvm::StringRef name, mlir::Value ref,
                                Space space);
mlir::LogicalResult verifySameElements(mlir::Operation *op, mlir::Value first, mlir::Value second);

} // namespace tilewire::mosaic

#include "compiler/Dialect/MosaicGPU/IR/MosaicGPUDialect.h.inc"
#include "compiler/Dialect/MosaicGPU/IR/MosaicGPUEnums.h.inc"

#define GET_ATTRDEF_CLASSES
#include "compiler/Dialect/MosaicGPU/IR/MosaicGPUAttrs.h.inc"

#define GET_TYPEDEF_CLASSES
#include "compiler/Dialect/MosaicGPU/IR/MosaicGPUTypes.h.inc"

#define GET_OP_CLASSES
#include "compiler/Dialect/MosaicGPU/IR/MosaicGPUOps.h.inc"

#endif // TILEWIRE_COMPILER_DIALECT_MOSAICGPU_IR_MOSAICGPU_H
