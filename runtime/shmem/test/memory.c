#include "runtime/shmem/test/check.h"

#include <sys/wait.h>
#include <unistd.h>

static int initialised = 41;
static int zeroed[5000];

static void checkStaticData(void) {
  int local = 0;
  CHECK(shmem_int_g(&initialised, right) == 41 && shmem_int_g(&zeroed[4999], right) == 0);
  CHECK(shmem_addr_accessible(zeroed, right) && !shmem_addr_accessible(&local, right));
  CHECK(shmem_ptr(&local, right) == NULL && shmem_ptr(zeroed, me) == zeroed);
  shmem_barrier_all();
  int *mapped = shmem_ptr(&zeroed[4999], right);
  CHECK((mapped != NULL) ==
        (shmem_team_translate_pe(SHMEM_TEAM_WORLD, right, SHMEM_TEAM_SHARED) >= 0));
  if (mapped != NULL)
    *mapped = me + 1;
  else
    shmem_int_p(&zeroed[4999], me + 1, right);
  shmem_barrier_all();
  CHECK(zeroed[4999] == left + 1);

  const pid_t child = fork();
  if (child == 0)
    _exit(++initialised == 42 && zeroed[4999] == left + 1 ? 0 : 1);
  int status = -1;
  waitpid(child, &status, 0);
  CHECK(status == 0 && initialised == 41);
}

static void checkHeap(void) {
  CHECK(shmem_malloc(0) == NULL && shmem_calloc(0, 4) == NULL);
  CHECK(shmem_calloc(SIZE_MAX / 2, 4) == NULL && shmem_align((size_t)1 << 40, 8) == NULL);
  shmem_free(NULL);

  void *aligned = shmem_align(8 << 20, 100);
  CHECK(aligned != NULL && (uintptr_t)aligned % (8 << 20) == 0);
  shmem_free(aligned);

  int *block = shmem_realloc(NULL, sizeof(int));
  shmem_int_p(block, me + 1, right);
  block = shmem_realloc(block, 1 << 20);
  CHECK(shmem_realloc(block, SIZE_MAX / 2) == NULL);
  CHECK(*block == left + 1 && shmem_int_g(block, right) == me + 1);
  CHECK(shmem_realloc(block, 0) == NULL);

  block = shmem_calloc(4, sizeof(int));
  CHECK(shmem_int_g(block, right) == 0);
  shmem_free(block);
}

void checkMemory(void) {
  checkStaticData();
  checkHeap();
}
