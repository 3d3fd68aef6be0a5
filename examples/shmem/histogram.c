// Counts how often each digit ends one of the first million squares, on any number of PEs.
// docs/openshmem.md shows how to build and run it.

#include <shmem.h>
#include <stdio.h>

enum { kNumbers = 1000000, kBatch = 1000 };

// Static variables are symmetric: every PE can reach every other's copy.
static long nextNumber;
static long counts[10];

int main(void) {
  shmem_init();

  // PE 0's counter hands out the work, so a faster PE takes more of it.
  long first;
  while ((first = shmem_atomic_fetch_add(&nextNumber, kBatch, 0)) < kNumbers)
    for (long number = first; number < first + kBatch; ++number)
      ++counts[number * number % 10];

  shmem_sum_reduce(SHMEM_TEAM_WORLD, counts, counts, 10);
  if (shmem_my_pe() == 0)
    for (int digit = 0; digit < 10; ++digit)
      printf("%d: %ld\n", digit, counts[digit]);

  shmem_finalize();
  return 0;
}
