#include "runtime/shmem/test/check.h"

#define TYPED(T, N, unused)                                                                        \
  static void waits##N(void) {                                                                     \
    static T flags[4];                                                                             \
    T values[] = {0, 5, 9, (T) - 1};                                                               \
    const int skipEnds[] = {1, 0, 0, 1};                                                           \
    const int skipAll[] = {1, 1, 1, 1};                                                            \
    size_t found[4];                                                                               \
    shmem_p(flags + 1, 5, right);                                                                  \
    CHECK(shmem_wait_until_any(flags, 4, NULL, SHMEM_CMP_EQ, 5) == 1);                             \
    shmem_p(flags + 2, 9, right);                                                                  \
    CHECK(shmem_wait_until_some(flags, 4, found, NULL, SHMEM_CMP_EQ, 9) == 1 && found[0] == 2);    \
    shmem_p(flags + 3, values[3], right);                                                          \
    shmem##N##_wait_until_all_vector(flags, 4, NULL, SHMEM_CMP_EQ, values);                        \
    shmem_wait_until(flags + 2, SHMEM_CMP_GT, 8);                                                  \
    shmem_wait(flags + 2, 0);                                                                      \
    CHECK(shmem_test(flags + 3, SHMEM_CMP_LT, 1) == (values[3] < 1));                              \
    CHECK(shmem_test_all(flags, 4, skipEnds, SHMEM_CMP_GE, 5));                                    \
    CHECK(!shmem_test_all(flags, 4, skipEnds, SHMEM_CMP_LE, 5));                                   \
    CHECK(shmem_test_any_vector(flags, 4, NULL, SHMEM_CMP_NE, values) == SIZE_MAX);                \
    CHECK(shmem_test_some_vector(flags, 4, found, skipEnds, SHMEM_CMP_EQ, values) == 2);           \
    CHECK(found[0] == 1 && found[1] == 2);                                                         \
    CHECK(shmem_wait_until_any(flags, 4, skipAll, SHMEM_CMP_EQ, 7) == SIZE_MAX);                   \
    CHECK(shmem_wait_until_some(flags, 0, found, NULL, SHMEM_CMP_EQ, 7) == 0);                     \
  }
WAIT_TYPES(TYPED, )

void checkWaits(void) {
  WAIT_TYPES(CALL, waits)

  // Every satisfied variable is returned sooner or later.
  static int flags[4];
  unsigned seen = 0;
  for (int round = 0; round < 200; ++round)
    seen |= 1U << shmem_int_test_any(flags, 4, NULL, SHMEM_CMP_EQ, 0);
  CHECK(seen == 15);
}
