// Maths functions by name: those of the `math` dialect, and those of NVIDIA's libdevice, whose
// symbols are how Triton kernels ask for them.

#ifndef TILEWIRE_COMPILER_DIALECT_TRITON_TRANSFORMS_EXPANDMATH_FUNCTIONS_H
#define TILEWIRE_COMPILER_DIALECT_TRITON_TRANSFORMS_EXPANDMATH_FUNCTIONS_H

#include "compiler/Dialect/Triton/Transforms/ExpandMath/Formula.h"
#include "compiler/Support/VectorUnit.h"

#include <optional>

namespace tilewire::formula {

inline constexpr llvm::StringLiteral kLibdevicePrefix = "__nv_";

// `name` is that of the f64 function in C or libdevice, and floating-point arguments are all f32
// or all f64. Empty if no function has this name and these parameters.
std::optional<Term> applyFunction(llvm::StringRef name, Terms arguments, const VectorUnit &unit);

// `symbol` follows the prefix.
std::optional<Term> applyLibdevice(llvm::StringRef symbol, Terms arguments, mlir::Type result,
                                   const VectorUnit &unit);

// The upper half of a product.
Term multiplyHigh(const Term &a, const Term &b, Sign sign);

} // namespace tilewire::formula

#endif // TILEWIRE_COMPILER_DIALECT_TRITON_TRANSFORMS_EXPANDMATH_FUNCTIONS_H
