// Rewrites maths functions and narrow floating-point types into plain vector arithmetic.

#ifndef TILEWIRE_COMPILER_CONVERSION_EXPANDMATH_EXPANDMATH_H
#define TILEWIRE_COMPILER_CONVERSION_EXPANDMATH_EXPANDMATH_H

#include "compiler/Target/VectorUnit.h"

#include "mlir/Support/LLVM.h"

namespace mlir {
class Operation;
} // namespace mlir

namespace tilewire {

// Takes elementwise operations on scalars and statically shaped tensors, anywhere under `root`.
// Leaves, with no branches:
//  - `arith` on integers, f32 and f64, except `remf`;
//  - math.{fma,absf,absi,sqrt,floor,ceil,trunc,round,roundeven,copysign,ctlz,cttz,ctpop};
//  - `extf` and `truncf` between f16 and f32 where the unit has them;
//  - bitcasts and selects of every type;
//  - `tt.extern_elementwise` and `tt.masked_call` of libm, of device/maths and of LLVM intrinsics.
// The `arith`, `math` and `tt` dialects must be loaded.
mlir::LogicalResult expandMath(mlir::Operation *root, const VectorUnit &unit);

} // namespace tilewire

#endif // TILEWIRE_COMPILER_CONVERSION_EXPANDMATH_EXPANDMATH_H
