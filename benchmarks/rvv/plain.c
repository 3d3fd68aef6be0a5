// The kernels as loops for clang's vectoriser, which may reorder their sums.

#include "benchmarks/rvv/references.h"

#include <stdint.h>

void add(const float *restrict x, const float *restrict y, float *restrict out, size_t n) {
  for (size_t i = 0; i < n; ++i)
    out[i] = x[i] + y[i];
}

static float exponential(float x) {
  x = __builtin_fmaxf(x, kLeastArgument);
  union {
    float real;
    uint32_t bits;
  } power = {(x * kLog2E) + kRounder};
  const float n = power.real - kRounder;
  const float r = x - (n * kLn2[0]) - (n * kLn2[1]);
  float p = kExp[5];
  for (int term = 4; term >= 0; --term)
    p = (p * r) + kExp[term];
  power.bits <<= 23;
  return p * power.real;
}

void softmax(const float *restrict x, float *restrict out, size_t n) {
  float largest = x[0];
  for (size_t i = 0; i < n; ++i)
    largest = __builtin_fmaxf(largest, x[i]);
  float total = 0;
  for (size_t i = 0; i < n; ++i) {
    out[i] = exponential(x[i] - largest);
    {
#pragma clang fp reassociate(on)
      total += out[i];
    }
  }
  const float scale = 1 / total;
  for (size_t i = 0; i < n; ++i)
    out[i] *= scale;
}

void layer_norm(const float *restrict x, const float *restrict w, const float *restrict b,
                float *restrict out, size_t n) {
  float total = 0;
  for (size_t i = 0; i < n; ++i) {
#pragma clang fp reassociate(on)
    total += x[i];
  }
  const float mean = total / (float)n;
  float squares = 0;
  for (size_t i = 0; i < n; ++i) {
#pragma clang fp reassociate(on)
    squares += (x[i] - mean) * (x[i] - mean);
  }
  const float rstd = 1 / __builtin_sqrtf((squares / (float)n) + kEpsilon);
  for (size_t i = 0; i < n; ++i)
    out[i] = ((x[i] - mean) * rstd * w[i]) + b[i];
}

void matmul(const float *restrict a, const float *restrict b, float *restrict out, size_t m,
            size_t n, size_t k) {
  for (size_t row = 0; row < m; ++row) {
    for (size_t column = 0; column < n; ++column)
      out[(row * n) + column] = 0;
    for (size_t depth = 0; depth < k; ++depth)
      for (size_t column = 0; column < n; ++column)
        out[(row * n) + column] += a[(row * k) + depth] * b[(depth * n) + column];
  }
}
