// What plain.c and intrinsics.c each define. Softmax and layer norm take one row.

#ifndef TILEWIRE_BENCHMARKS_RVV_REFERENCES_H
#define TILEWIRE_BENCHMARKS_RVV_REFERENCES_H

#include <stddef.h>

void add(const float *x, const float *y, float *out, size_t n);
void softmax(const float *x, float *out, size_t n);
void layer_norm(const float *x, const float *w, const float *b, float *out, size_t n);
// `m` is a multiple of 7.
void matmul(const float *a, const float *b, float *out, size_t m, size_t n, size_t k);

static const float kEpsilon = 1e-5F;

// For exp(x) with x <= 0, as a library's softmax has it: x = n ln 2 + r, and the result is
// 2^n P(r). It is as accurate as Tilewire's, but has no denormal results and drops NaN.
static const float kLeastArgument = -88.0F;
static const float kLog2E = 0x1.715476p0F;
static const float kRounder = 0x1.8p23F + 127;
static const float kLn2[] = {0x1.62e43p-1F, -0x1.05c61p-29F};
static const float kExp[] = {1, 0.99999946F, 0.49999145F, 0.1666818F, 0.041898515F, 0.008261947F};

#endif // TILEWIRE_BENCHMARKS_RVV_REFERENCES_H
