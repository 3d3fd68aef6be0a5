#include "runtime/shmem/test/check.h"

#include <stdlib.h>
#include <string.h>

static shmem_ctx_t ctx;
static uint64_t signals;

// The typed names are mixed with the generic forms, with and without a context.
#define TYPED(T, N, unused)                                                                        \
  static void rma##N(void) {                                                                       \
    static T box[16];                                                                              \
    const T sent[] = {me + 1, me + 2, me + 3};                                                     \
    shmem##N##_put(box, sent, 2, right);                                                           \
    shmem_put_nbi(ctx, box + 2, sent, 2, right);                                                   \
    shmem_p(box + 4, sent[2], right);                                                              \
    shmem_ctx##N##_iput(ctx, box + 5, sent, 3, 2, 2, right);                                       \
    shmem_put_signal(box + 9, sent, 1, &signals, 1, SHMEM_SIGNAL_ADD, right);                      \
    shmem_barrier_all();                                                                           \
    const int steps[] = {1, 2, 1, 2, 3, 1, 0, 0, 3, 1, 0};                                         \
    for (int i = 0; i < 11; ++i)                                                                   \
      CHECK(box[i] == (T)(steps[i] ? left + steps[i] : 0));                                        \
    T got[6] = {0};                                                                                \
    shmem_get(got, box, 2, right);                                                                 \
    shmem##N##_get_nbi(got + 2, box + 4, 1, right);                                                \
    shmem_iget(ctx, got + 3, box + 5, 2, 3, 2, right);                                             \
    shmem_quiet();                                                                                 \
    CHECK(got[0] == sent[0] && got[1] == sent[1] && got[2] == sent[2]);                            \
    CHECK(got[3] == sent[0] && got[4] == 0 && got[5] == sent[2]);                                  \
    CHECK(shmem_g((const T *)box, right) == sent[0]);                                              \
  }
RMA_TYPES(TYPED, )

#define SIZED(T, N, bits)                                                                          \
  {                                                                                                \
    static _Alignas(16) char box[64];                                                              \
    _Alignas(16) char sent[32];                                                                    \
    memset(sent, 1, sizeof sent);                                                                  \
    shmem_put##bits(box, sent, 1, right);                                                          \
    shmem_iput##bits(box, sent, 2, 1, 2, right);                                                   \
    shmem_barrier_all();                                                                           \
    for (int i = 0; i < 64; ++i)                                                                   \
      CHECK(box[i] == (i / ((bits) / 8) == 0 || i / ((bits) / 8) == 2));                           \
  }

static char patternAt(size_t index, int pe) { return (char)(1 + ((index + pe) % 127)); }

static void checkBytes(size_t bytes, size_t destOffset, size_t sourceOffset) {
  char *box = shmem_calloc(bytes + 128, 1);
  char *sent = aligned_alloc(64, (bytes + 128) / 64 * 64);
  uint64_t *signal = shmem_calloc(1, sizeof *signal);
  for (size_t i = 0; i < bytes; ++i)
    sent[sourceOffset + i] = patternAt(i, me);
  shmem_putmem_signal(box + destOffset, sent + sourceOffset, bytes, signal, 7, SHMEM_SIGNAL_SET,
                      right);
  CHECK(shmem_signal_wait_until(signal, SHMEM_CMP_NE, 0) == 7);
  size_t wrong = 0;
  for (size_t i = 0; i < bytes + 128; ++i)
    wrong += box[i] != (i - destOffset < bytes ? patternAt(i - destOffset, left) : 0);
  // A put to oneself may overlap its source.
  shmem_putmem(box + destOffset + 64, box + destOffset, bytes, me);
  for (size_t i = 0; i < bytes; ++i)
    wrong += box[destOffset + 64 + i] != patternAt(i, left);
  CHECK(wrong == 0);
  shmem_free(signal);
  shmem_free(box);
  free(sent);
}

void checkRma(void) {
  CHECK(shmem_ctx_create(SHMEM_CTX_PRIVATE, &ctx) == 0);
  RMA_TYPES(CALL, rma)
  // The specification lists 24 types.
  CHECK(shmem_signal_fetch(&signals) == 24);
  TILEWIRE_SHMEM_EACH_SIZE(SIZED)
  shmem_ctx_destroy(ctx);

  const size_t sizes[] = {0, 1, 15, 17, (1 << 20) + 3};
  for (int i = 0; i < 5; ++i) {
    checkBytes(sizes[i], 3, 3);
    checkBytes(sizes[i], 1, 6);
  }
}
