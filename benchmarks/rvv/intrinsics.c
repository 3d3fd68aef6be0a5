// The kernels in RVV intrinsics. Softmax reloads some constants from the stack, which on both cores
// is faster than smaller register groups or more arithmetic.

#include "benchmarks/rvv/references.h"

#include <riscv_vector.h>

// Steps `i` through [0, n), setting `vl` for groups of `lmul` registers.
#define FOR_EACH_VECTOR(lmul, n)                                                                   \
  for (size_t i = 0, vl = 0; i < (n) && (vl = __riscv_vsetvl_e32##lmul((n) - i), 1); i += vl)

#define SUM_OF(vector, lmul)                                                                       \
  __riscv_vfmv_f(                                                                                  \
      __riscv_vfredusum(vector, __riscv_vfmv_s_f_f32m1(0, 1), __riscv_vsetvlmax_e32##lmul()))

static vfloat32m8_t splat8(float x) { return __riscv_vfmv_v_f_f32m8(x, __riscv_vsetvlmax_e32m8()); }
static vfloat32m4_t splat4(float x) { return __riscv_vfmv_v_f_f32m4(x, __riscv_vsetvlmax_e32m4()); }
static vfloat32m8_t load8(const float *x, size_t vl) { return __riscv_vle32_v_f32m8(x, vl); }
static vfloat32m4_t load4(const float *x, size_t vl) { return __riscv_vle32_v_f32m4(x, vl); }

void add(const float *x, const float *y, float *out, size_t n) {
  FOR_EACH_VECTOR(m8, n) {
    __riscv_vse32(out + i, __riscv_vfadd(load8(x + i, vl), load8(y + i, vl), vl), vl);
  }
}

static vfloat32m4_t exponential(vfloat32m4_t x, size_t vl) {
  x = __riscv_vfmax(x, kLeastArgument, vl);
  const vfloat32m4_t rounded = __riscv_vfmacc(splat4(kRounder), kLog2E, x, vl);
  const vfloat32m4_t n = __riscv_vfsub(rounded, kRounder, vl);
  const vfloat32m4_t r = __riscv_vfnmsac(__riscv_vfnmsac(x, kLn2[0], n, vl), kLn2[1], n, vl);
  vfloat32m4_t p = __riscv_vfmacc(splat4(kExp[4]), kExp[5], r, vl);
  for (int term = 3; term >= 0; --term)
    p = __riscv_vfmadd(p, r, splat4(kExp[term]), vl);
  const vuint32m4_t power = __riscv_vsll(__riscv_vreinterpret_u32m4(rounded), 23, vl);
  return __riscv_vfmul(p, __riscv_vreinterpret_f32m4(power), vl);
}

void softmax(const float *x, float *out, size_t n) {
  vfloat32m8_t maxima = splat8(x[0]);
  FOR_EACH_VECTOR(m8, n) { maxima = __riscv_vfmax_tu(maxima, maxima, load8(x + i, vl), vl); }
  const float largest = __riscv_vfmv_f(
      __riscv_vfredmax(maxima, __riscv_vfmv_s_f_f32m1(x[0], 1), __riscv_vsetvlmax_e32m8()));
  vfloat32m4_t totals = splat4(0);
  FOR_EACH_VECTOR(m4, n) {
    const vfloat32m4_t power = exponential(__riscv_vfsub(load4(x + i, vl), largest, vl), vl);
    __riscv_vse32(out + i, power, vl);
    totals = __riscv_vfadd_tu(totals, totals, power, vl);
  }
  const float scale = 1 / SUM_OF(totals, m4);
  FOR_EACH_VECTOR(m8, n) {
    __riscv_vse32(out + i, __riscv_vfmul(load8(out + i, vl), scale, vl), vl);
  }
}

void layer_norm(const float *x, const float *w, const float *b, float *out, size_t n) {
  vfloat32m8_t totals = splat8(0);
  FOR_EACH_VECTOR(m8, n) { totals = __riscv_vfadd_tu(totals, totals, load8(x + i, vl), vl); }
  const float mean = SUM_OF(totals, m8) / (float)n;
  vfloat32m8_t squares = splat8(0);
  FOR_EACH_VECTOR(m8, n) {
    const vfloat32m8_t centred = __riscv_vfsub(load8(x + i, vl), mean, vl);
    squares = __riscv_vfmacc_tu(squares, centred, centred, vl);
  }
  const float rstd = 1 / __builtin_sqrtf((SUM_OF(squares, m8) / (float)n) + kEpsilon);
  FOR_EACH_VECTOR(m8, n) {
    const vfloat32m8_t scaled = __riscv_vfmul(__riscv_vfsub(load8(x + i, vl), mean, vl), rstd, vl);
    __riscv_vse32(out + i, __riscv_vfmadd(scaled, load8(w + i, vl), load8(b + i, vl), vl), vl);
  }
}

// Seven accumulators and a row of `b` fill the register file.
#define FOR_SEVEN_ROWS(STEP) STEP(0) STEP(1) STEP(2) STEP(3) STEP(4) STEP(5) STEP(6)
#define START(r) vfloat32m4_t sum##r = splat4(0);
#define MULTIPLY(r) sum##r = __riscv_vfmacc(sum##r, a[((row + (r)) * k) + depth], right, vl);
#define FINISH(r) __riscv_vse32(out + ((row + (r)) * n) + i, sum##r, vl);

void matmul(const float *a, const float *b, float *out, size_t m, size_t n, size_t k) {
  for (size_t row = 0; row < m; row += 7) {
    FOR_EACH_VECTOR(m4, n) {
      FOR_SEVEN_ROWS(START)
      for (size_t depth = 0; depth < k; ++depth) {
        const vfloat32m4_t right = load4(b + (depth * n) + i, vl);
        FOR_SEVEN_ROWS(MULTIPLY)
      }
      FOR_SEVEN_ROWS(FINISH)
    }
  }
}
