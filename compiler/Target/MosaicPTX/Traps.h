// Limits that the hardware sets on an operand. What the compiler cannot settle, the kernel tests.
// One that is broken leaves its number and the value in the host's memory, and traps.

#ifndef TILEWIRE_COMPILER_TARGET_MOSAICPTX_TRAPS_H
#define TILEWIRE_COMPILER_TARGET_MOSAICPTX_TRAPS_H

#include "compiler/Target/MosaicPTX/Emitter.h"

namespace tilewire::mosaic::ptx {

class Lowering;

struct Limit {
  // An i32 of the kernel.
  mlir::Value value;
  // What the operation does wrong, with "{}" for the value.
  std::string complaint;
  int64_t least = INT32_MIN, most = INT32_MAX;
  // A power of two.
  int64_t multiple = 1;
};

// Refuses a constant that breaks its limit.
mlir::LogicalResult verifyLimits(mlir::Operation *op, llvm::ArrayRef<Limit> limits);
// Tests the others where the code now stands.
void enforceLimits(Lowering &lowering, mlir::Operation *op, llvm::ArrayRef<Limit> limits);

// Both values are lowered ones.
void trapIf(Lowering &lowering, mlir::Operation *op, mlir::Value isBroken, mlir::Value value,
            const std::string &complaint);

} // namespace tilewire::mosaic::ptx

#endif // TILEWIRE_COMPILER_TARGET_MOSAICPTX_TRAPS_H
