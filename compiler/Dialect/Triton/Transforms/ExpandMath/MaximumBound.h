// What the shape of the IR proves about a floating-point value.

#ifndef TILEWIRE_COMPILER_DIALECT_TRITON_TRANSFORMS_EXPANDMATH_MAXIMUMBOUND_H
#define TILEWIRE_COMPILER_DIALECT_TRITON_TRANSFORMS_EXPANDMATH_MAXIMUMBOUND_H

#include "mlir/IR/Value.h"

namespace tilewire {

// Whether `bound` is a maximum that `x` took part in, so that no element of `x - bound` is
// positive. Kernels subtract such a maximum to keep an exponential from overflowing.
bool isMaximumOver(mlir::Value bound, mlir::Value x);

} // namespace tilewire

#endif // TILEWIRE_COMPILER_DIALECT_TRITON_TRANSFORMS_EXPANDMATH_MAXIMUMBOUND_H
