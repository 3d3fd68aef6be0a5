// How a kernel reaches other PEs. Their heaps lie evenly spaced, so a peer's copy is at a multiple
// of one stride from this PE's, and is one more dimension of a tensor map. The PEs and the stride
// are given at launch, so one kernel serves every size of job.

#ifndef TILEWIRE_COMPILER_TARGET_MOSAICPTX_PEERS_H
#define TILEWIRE_COMPILER_TARGET_MOSAICPTX_PEERS_H

#include "compiler/Target/MosaicPTX/Lowering.h"

namespace tilewire::mosaic::ptx {

// Has the launch check that the parameters behind a pointer or a reference are symmetric.
mlir::LogicalResult requireSymmetric(Lowering &lowering, mlir::Operation *op, mlir::Value pointer);

// For an operation that names one PE: refuses what cannot be one, and has the launch check a
// constant that is surely used.
mlir::LogicalResult verifyPe(Lowering &lowering, mlir::Operation *op, mlir::Value pe,
                             mlir::Value predicate = {});
// Lowers it, and traps where the code now stands unless the job has it or the predicate is false.
mlir::Value checkedPe(Lowering &lowering, mlir::Operation *op, mlir::Value pe,
                      mlir::Value predicate = {});

// Both are lowered values.
mlir::Value pointerOnPe(Lowering &lowering, mlir::Value pointer, mlir::Value pe);

// Each PE starts with itself, so that they do not all write to the same one at once.
void forEachPe(Lowering &lowering, llvm::function_ref<void(mlir::Value pe)> body);

// For a `vector_store` with `multimem`, which `storeOnOne` makes if it has to be made PE by PE.
mlir::LogicalResult
storeOnEveryPe(Lowering &lowering, VectorStoreOp op, const Reference &ref, const Tile &tile,
               llvm::function_ref<mlir::LogicalResult(const Reference &)> storeOnOne);

// A multicast pointer is lowered as this PE's own, so nothing but a multimem operation may use one.
mlir::LogicalResult verifyMulticastUses(const Kernel &kernel);

} // namespace tilewire::mosaic::ptx

#endif // TILEWIRE_COMPILER_TARGET_MOSAICPTX_PEERS_H
