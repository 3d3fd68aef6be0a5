// The `mosaic_gpu` dialect: kernels written for warpgroups.

#ifndef TILEWIRE_COMPILER_DIALECT_MOSAICGPU_MOSAICGPU_H
#define TILEWIRE_COMPILER_DIALECT_MOSAICGPU_MOSAICGPU_H

#include "compiler/Dialect/MosaicGPU/Layout.h"

#include "mlir/Bytecode/BytecodeOpInterface.h"
#include "mlir/IR/Builders.h"
#include "mlir/IR/BuiltinTypes.h"
#include "mlir/IR/Dialect.h"
#include "mlir/IR/OpImplementation.h"
#include "mlir/Interfaces/ControlFlowInterfaces.h"
#include "mlir/Interfaces/InferTypeOpInterface.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"

namespace tilewire::mosaic {

inline constexpr int64_t kTensorMemoryColumns = 512;

// `Other` is also the space of what is not a memref.
enum class Space : uint8_t { Global, Shared, ClusterShared, Tensor, Other };

Space spaceOf(mlir::Type type);
// The bits that a scalar takes in memory, or 0 for a type that cannot be stored.
int64_t storageBits(mlir::Type element);
bool isSharedPointer(mlir::Type type);
mlir::Type vectorFor(mlir::Type memref);

// What a splat, strided or tiled layout does with a vector of this shape.
llvm::Expected<Fragments> applyLayout(mlir::Attribute layout, llvm::ArrayRef<int64_t> shape);

// For verifiers. `name` is that of the operand.
mlir::LogicalResult verifySpace(mlir::Operation *op, llvm::StringRef name, mlir::Value ref,
                                Space space);
mlir::LogicalResult verifySameElements(mlir::Operation *op, mlir::Value first, mlir::Value second);

} // namespace tilewire::mosaic

#include "compiler/Dialect/MosaicGPU/MosaicGPUDialect.h.inc"
#include "compiler/Dialect/MosaicGPU/MosaicGPUEnums.h.inc"

#define GET_ATTRDEF_CLASSES
#include "compiler/Dialect/MosaicGPU/MosaicGPUAttrs.h.inc"

#define GET_TYPEDEF_CLASSES
#include "compiler/Dialect/MosaicGPU/MosaicGPUTypes.h.inc"

#define GET_OP_CLASSES
#include "compiler/Dialect/MosaicGPU/MosaicGPUOps.h.inc"

#endif // TILEWIRE_COMPILER_DIALECT_MOSAICGPU_MOSAICGPU_H
