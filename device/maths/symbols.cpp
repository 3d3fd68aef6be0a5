// What compiler/Dialect/Triton/Transforms/ExpandMath/Functions.cpp calls. After the prefix, a name
// is libdevice's.

#include "device/maths/directed_rounding.h"
#include "device/maths/special_functions.h"

#include <stdint.h>

using namespace tilewire::maths;

#define TILEWIRE_DEFINE_DIRECTED(Real, suffix)                                                     \
  Real tilewire_maths_fma##suffix(Real x, Real y, Real z, int mode) {                              \
    return rounded<Real>(                                                                          \
        mode, [](Real a, Real b, Real c) { return __builtin_elementwise_fma(a, b, c); }, &x, &y,   \
        &z);                                                                                       \
  }                                                                                                \
  Real tilewire_maths_mul##suffix(Real x, Real y, int mode) {                                      \
    return rounded<Real>(mode, [](Real a, Real b) { return a * b; }, &x, &y);                      \
  }                                                                                                \
  Real tilewire_maths_div##suffix(Real x, Real y, int mode) {                                      \
    return rounded<Real>(mode, [](Real a, Real b) { return a / b; }, &x, &y);                      \
  }                                                                                                \
  Real tilewire_maths_sqrt##suffix(Real x, int mode) {                                             \
    return rounded<Real>(mode, [](Real a) { return __builtin_elementwise_sqrt(a); }, &x);          \
  }                                                                                                \
  Real tilewire_maths_from_signed##suffix(int64_t x, int mode) { return convert<Real>(x, mode); }  \
  /* x86 converts by a subtraction, which makes -0 of 0 when it rounds down. */                    \
  Real tilewire_maths_from_unsigned##suffix(uint64_t x, int mode) {                                \
    return __builtin_elementwise_abs(convert<Real>(x, mode));                                      \
  }

extern "C" {

TILEWIRE_DEFINE_DIRECTED(float, f)
TILEWIRE_DEFINE_DIRECTED(double, )

float tilewire_maths_from_doublef(double x, int mode) { return convert<float>(x, mode); }

double tilewire_maths_sinpi(double x) { return sinPi(x); }
double tilewire_maths_cospi(double x) { return cosPi(x); }
double tilewire_maths_erfinv(double y) { return erfInverse(y); }
double tilewire_maths_erfcinv(double y) { return erfcInverse(y); }
double tilewire_maths_erfcx(double x) { return erfcx(x); }
double tilewire_maths_normcdf(double x) { return normalCdf(x); }
double tilewire_maths_normcdfinv(double p) { return normalQuantile(p); }
double tilewire_maths_cyl_bessel_i0(double x) { return besselI(0, __builtin_fabs(x)); }
double tilewire_maths_cyl_bessel_i1(double x) {
  return __builtin_copysign(besselI(1, __builtin_fabs(x)), x);
}
}
