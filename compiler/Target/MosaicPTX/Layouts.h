// Infers the layout of every vector of a kernel. It changes no IR.

#ifndef TILEWIRE_COMPILER_TARGET_MOSAICPTX_LAYOUTS_H
#define TILEWIRE_COMPILER_TARGET_MOSAICPTX_LAYOUTS_H

#include "compiler/Target/MosaicPTX/TensorMemory.h"

#include "mlir/IR/BuiltinTypes.h"
#include "mlir/IR/Operation.h"

namespace tilewire::mosaic::ptx {

struct Layouts {
  // Each thread holds one value for all elements, so these fit every layout.
  llvm::DenseSet<mlir::Value> splats;
  llvm::DenseMap<mlir::Value, ThreadLayout> threads;
  TensorMemory tensorMemory;
};

// Products, `layout_cast` and `custom_primitive` demand layouts, and the loads and stores of tensor
// memory one of a few. Elementwise operations, loops and branches pass them on unchanged, and there
// two demands can conflict. Operations that move elements pass on whichever layout makes them free.
mlir::FailureOr<Layouts> inferLayouts(mlir::Block &body, TensorMemory tensorMemory);

// Whether this is a vector of the whole warpgroup, and not one thread's register.
bool isTile(mlir::Value value);
// A scalar has one.
int64_t elementsOf(mlir::Value value);

// Each element of `view` is, or for a reduction goes into, an element of `base`.
struct Relation {
  mlir::Value view, base;
  Selection selection;
};

// Empty unless the operation moves the elements of tiles.
llvm::SmallVector<Relation, 1> relationsOf(mlir::Operation *op);

// The result or block argument that an operand of a loop, a branch or a terminator becomes.
mlir::Value destinationOf(mlir::OpOperand &operand);

} // namespace tilewire::mosaic::ptx

#endif // TILEWIRE_COMPILER_TARGET_MOSAICPTX_LAYOUTS_H
