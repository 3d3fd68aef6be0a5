// The functions of libdevice that C's maths library lacks, built on those that it has. They are in
// f64 only: the compiler gets their fp32 forms by rounding these.

#ifndef TILEWIRE_DEVICE_MATHS_SPECIAL_FUNCTIONS_H
#define TILEWIRE_DEVICE_MATHS_SPECIAL_FUNCTIONS_H

namespace tilewire::maths {

inline constexpr double kPi = 3.141592653589793;
inline constexpr double kSqrtPi = 1.772453850905516;
inline constexpr double kSqrt2 = 1.4142135623730951;
// What kSqrt2 lacks.
inline constexpr double kSqrt2Low = -9.667293313452913e-17;
inline constexpr double kInfinity = __builtin_inf();
inline constexpr double kNaN = __builtin_nan("");
inline constexpr double kEpsilon = 0x1p-53;
// More than any series or iteration below takes.
inline constexpr int kMostSteps = 100;

// |x| less the nearest even integer, in [-1, 1]. This is exact.
inline double reduceHalfTurns(double x) {
  const double a = __builtin_fabs(x);
  return a - (2 * __builtin_round(a / 2));
}

// sin(pi r) for r in [-1/2, 1/2].
inline double sineOfHalfTurns(double r) {
  const double a = __builtin_fabs(r);
  return a <= 0.25 ? __builtin_sin(kPi * r) : __builtin_copysign(__builtin_cos(kPi * (0.5 - a)), r);
}

inline double erfcx(double x) {
  if (x < -27)
    return kInfinity;
  if (x < 25) {
    // The exponential magnifies the rounding error of the square.
    const double square = x * x;
    return __builtin_exp(square) * __builtin_erfc(x) * (1 + __builtin_fma(x, x, -square));
  }
  // erfc is about to underflow, and the asymptotic series converges at once.
  double sum = 1;
  for (int k = 15; k > 0; k -= 2)
    sum = 1 - (sum * k / (2 * x * x));
  return sum / kSqrtPi / x;
}

// Newton's method. `step` gives f(x) / f'(x).
template <typename Step>
double findRoot(double x, Step step) {
  for (int i = 0; i < kMostSteps; ++i) {
    const double change = step(x);
    x -= change;
    // Convergence is quadratic, so what remains is below the last bit.
    if (__builtin_fabs(change) <= 0x1p-30 * __builtin_fabs(x))
      break;
  }
  return x;
}

// For |y| <= 1/2.
inline double centralErfInverse(double y) {
  const double first = y * (kSqrtPi / 2);
  if (__builtin_fabs(y) < 0x1p-30)
    return first;
  return findRoot(first * (1 + (first * first / 3)), [y](double x) {
    return (__builtin_erf(x) - y) * (kSqrtPi / 2) * __builtin_exp(x * x);
  });
}

// For y < 1/2. Solves log erfc(x) = log y, which is concave and never underflows.
inline double tailErfcInverse(double y) {
  if (!(y > 0))
    return y == 0 ? kInfinity : kNaN;
  const double target = __builtin_log(y);
  return findRoot(__builtin_sqrt(-target), [target](double x) {
    const double scaled = erfcx(x);
    return (__builtin_fma(x, x, target) - __builtin_log(scaled)) * scaled * (kSqrtPi / 2);
  });
}

inline double erfcInverse(double y) {
  if (y > 1.5)
    return -tailErfcInverse(2 - y);
  return y >= 0.5 ? centralErfInverse(1 - y) : tailErfcInverse(y);
}

// The modified Bessel function of the first kind, of order 0 or 1, for a >= 0.
inline double besselI(int order, double a) {
  if (!(a < kInfinity))
    return a;
  const bool small = a < 20;
  double term = 1;
  double sum = 1;
  for (int k = 1; k < kMostSteps && __builtin_fabs(term) > kEpsilon * sum / 4; ++k) {
    // The power series, or Hankel's asymptotic one.
    term = small ? term * a * a / (4 * k * (k + order))
                 : term * ((((2 * k) - 1) * ((2 * k) - 1)) - (4 * order)) / (8 * k) / a;
    sum += term;
  }
  if (small)
    return order == 0 ? sum : sum * a / 2;
  const double root = __builtin_exp(a / 2); // exp(a) overflows before the result does.
  return root * (sum / __builtin_sqrt(a) / (kSqrt2 * kSqrtPi)) * root;
}

inline double sinPi(double x) {
  const double r = reduceHalfTurns(x);
  const double a = __builtin_fabs(r);
  if (a == 0 || a == 1)
    return __builtin_copysign(0, x);
  return __builtin_copysign(1, x) * __builtin_copysign(sineOfHalfTurns(a > 0.5 ? 1 - a : a), r);
}

inline double cosPi(double x) {
  const double a = __builtin_fabs(reduceHalfTurns(x));
  return a <= 0.25 ? __builtin_cos(kPi * a) : sineOfHalfTurns(0.5 - a);
}

inline double erfInverse(double y) {
  const double a = __builtin_fabs(y);
  return a <= 0.5 ? centralErfInverse(y) : __builtin_copysign(tailErfcInverse(1 - a), y);
}

inline double normalCdf(double x) {
  const double t = -x * (kSqrt2 / 2);
  const double result = __builtin_erfc(t) / 2;
  if (t <= 1 || t >= 30)
    return result;
  // In the tail, erfc magnifies the rounding error of t by about 2 t.
  const double lost = __builtin_fma(-x, kSqrt2 / 2, -t) - (x * (kSqrt2Low / 2));
  return __builtin_fma(result, -2 * t * lost, result);
}

inline double normalQuantile(double p) { return p == 0.5 ? 0 : -kSqrt2 * erfcInverse(2 * p); }

} // namespace tilewire::maths

#endif // TILEWIRE_DEVICE_MATHS_SPECIAL_FUNCTIONS_H
