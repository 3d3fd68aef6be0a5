// How the elements of one value become those of another.

#ifndef TILEWIRE_COMPILER_DIALECT_MOSAICGPU_ANALYSIS_RELATIONS_H
#define TILEWIRE_COMPILER_DIALECT_MOSAICGPU_ANALYSIS_RELATIONS_H

#include "compiler/Dialect/MosaicGPU/IR/Kernel.h"

namespace tilewire::mosaic {

// Whether this is a vector of the whole warpgroup, and not one thread's register.
bool isTile(mlir::Value value);

// Each element of `view` is, or for a reduction goes into, an element of `base`.
struct Relation {
  mlir::Value view, base;
  Selection selection;
};

// Returns no relations unless the operation moves the elements of tiles.
llvm::SmallVector<Relation, 1> relationsOf(mlir::Operation *op);

// The result or block argument that an operand of a loop, a branch or a terminator becomes.
mlir::Value destinationOf(mlir::OpOperand &operand);
// Returns what a loop, a branch or a `select` may hand on as this value, or nothing if another
// operation defines it.
llvm::SmallVector<mlir::Value> sourcesOf(mlir::Value value);
// Returns the block arguments of a loop that become its results, or none for other operations.
mlir::ValueRange argumentsTiedToResults(mlir::Operation *op);

} // namespace tilewire::mosaic

#endif // TILEWIRE_COMPILER_DIALECT_MOSAICGPU_ANALYSIS_RELATIONS_H
