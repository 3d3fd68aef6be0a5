// Elementary functions of fp32 as vector arithmetic. docs/maths.md has their error bounds, and
// fit_polynomials.py derives their coefficients.

#ifndef TILEWIRE_COMPILER_DIALECT_TRITON_TRANSFORMS_EXPANDMATH_ELEMENTARY_H
#define TILEWIRE_COMPILER_DIALECT_TRITON_TRANSFORMS_EXPANDMATH_ELEMENTARY_H

#include "compiler/Dialect/Triton/Transforms/ExpandMath/Formula.h"
#include "compiler/Support/VectorUnit.h"

namespace tilewire::formula {

Term exp(const Term &x, const VectorUnit &unit);
Term exp2(const Term &x, const VectorUnit &unit);
Term exp10(const Term &x);
Term expm1(const Term &x);
Term log(const Term &x);
Term log2(const Term &x);
Term log10(const Term &x);
Term log1p(const Term &x);
Term erf(const Term &x);
Term sinh(const Term &x);
Term cosh(const Term &x);
Term tanh(const Term &x);
Term sin(const Term &x);
Term cos(const Term &x);
// `y` is an f64, which holds any fp32 or i32 exactly.
Term pow(const Term &x, const Term &y);

// Whether `bound` is a maximum that `x` took part in, so that no element of `x - bound` is
// positive. Kernels subtract such a maximum to keep an exponential from overflowing.
bool isMaximumOver(mlir::Value bound, mlir::Value x);

} // namespace tilewire::formula

#endif // TILEWIRE_COMPILER_DIALECT_TRITON_TRANSFORMS_EXPANDMATH_ELEMENTARY_H
