#include "runtime/shmem/test/check.h"

#include <pthread.h>

// Each PE alone updates its right neighbour's word, so every old value is known.
#define STANDARD(T, N, unused)                                                                     \
  static void standard##N(void) {                                                                  \
    static T word;                                                                                 \
    T old[3];                                                                                      \
    shmem##N##_atomic_add(&word, (T) - 2, right);                                                  \
    shmem_atomic_inc(SHMEM_CTX_DEFAULT, &word, right);                                             \
    CHECK(shmem_atomic_fetch_inc(&word, right) == (T) - 1);                                        \
    CHECK(shmem_atomic_fetch_add(&word, 5, right) == 0);                                           \
    CHECK(shmem_atomic_compare_swap(&word, 4, 9, right) == 5);                                     \
    shmem_atomic_compare_swap_nbi(old, &word, 5, 7, right);                                        \
    shmem_quiet();                                                                                 \
    shmem_atomic_fetch_inc_nbi(old + 1, &word, right);                                             \
    shmem_quiet();                                                                                 \
    shmem_atomic_fetch_add_nbi(old + 2, &word, 2, right);                                          \
    shmem_quiet();                                                                                 \
    CHECK(old[0] == 5 && old[1] == 7 && old[2] == 8);                                              \
    CHECK(shmem_cswap(&word, 10, 20, right) == 10 && shmem_fadd(&word, 2, right) == 20);           \
    CHECK(shmem_finc(&word, right) == 22 && shmem_fetch(&word, right) == 23);                      \
  }
AMO_TYPES(STANDARD, )

#define EXTENDED(T, N, unused)                                                                     \
  static void extended##N(void) {                                                                  \
    static T word;                                                                                 \
    T old[2];                                                                                      \
    shmem##N##_atomic_set(&word, (T)2.5, right);                                                   \
    CHECK(shmem_atomic_swap(&word, 3, right) == (T)2.5);                                           \
    shmem_atomic_swap_nbi(old, &word, 4, right);                                                   \
    shmem_quiet();                                                                                 \
    shmem_atomic_fetch_nbi(old + 1, &word, right);                                                 \
    shmem_quiet();                                                                                 \
    CHECK(old[0] == 3 && old[1] == 4 && shmem_atomic_fetch(&word, right) == 4);                    \
  }
EXTENDED_AMO_TYPES(EXTENDED, )

#define BITWISE(T, N, unused)                                                                      \
  static void bitwise##N(void) {                                                                   \
    static T word = 0x0c;                                                                          \
    shmem##N##_atomic_or(&word, 0x06, right);                                                      \
    CHECK(shmem_atomic_fetch_xor(&word, 0x13, right) == 0x0e);                                     \
    shmem_atomic_and(&word, 0x37, right);                                                          \
    CHECK(shmem_atomic_fetch_or(&word, 0x21, right) == 0x15);                                      \
    shmem_atomic_xor(&word, 0x03, right);                                                          \
    CHECK(shmem_atomic_fetch_and(&word, 0x0f, right) == 0x36);                                     \
    CHECK(shmem_atomic_fetch(&word, right) == 0x06);                                               \
  }
BITWISE_AMO_TYPES(BITWISE, )

enum { kRounds = 200 };
static long total;
static uint64_t signals;

static void *addMany(void *unused) {
  for (int round = 0; round < kRounds; ++round) {
    shmem_long_atomic_inc(&total, 0);
    shmem_putmem_signal(NULL, NULL, 0, &signals, 1, SHMEM_SIGNAL_ADD, 0);
  }
  return NULL;
}

static void checkContention(void) {
  pthread_t thread;
  pthread_create(&thread, NULL, addMany, NULL);
  addMany(NULL);
  pthread_join(thread, NULL);
  shmem_barrier_all();
  CHECK(me != 0 || (total == 2L * kRounds * pes && signals == (uint64_t)total));
}

static void checkLocks(void) {
  static long lock;
  static int guarded;
  for (int round = 0; round < kRounds; ++round) {
    if (round % 4 != 0 || shmem_test_lock(&lock) != 0)
      shmem_set_lock(&lock);
    shmem_int_p(&guarded, shmem_int_g(&guarded, pes - 1) + 1, pes - 1);
    shmem_clear_lock(&lock);
  }
  shmem_barrier_all();
  CHECK(shmem_int_g(&guarded, pes - 1) == kRounds * pes);
  CHECK(me != 0 || shmem_test_lock(&lock) == 0);
  shmem_barrier_all();
  CHECK(me == 0 || shmem_test_lock(&lock) == 1);
}

void checkAtomics(void) {
  AMO_TYPES(CALL, standard)
  EXTENDED_AMO_TYPES(CALL, extended)
  BITWISE_AMO_TYPES(CALL, bitwise)
  checkContention();
  checkLocks();
}
