#include "runtime/shmem/test/check.h"

#include <pshmem.h>
#include <stdio.h>
#include <string.h>

int me, pes, left, right;
static int quiets;

void check(int holds, const char *file, int line, const char *function, const char *condition) {
  if (holds)
    return;
  fprintf(stderr, "%s:%d: PE %d of %d, in %s: %s\n", file, line, me, pes, function, condition);
  shmem_global_exit(1);
}

// Replaces the library's, as a profiling tool does.
void shmem_quiet(void) {
  ++quiets;
  pshmem_quiet();
}

// With an argument, it checks only the collectives.
int main(int argc, char **argv) {
  int level = -1;
  CHECK(shmem_init_thread(SHMEM_THREAD_MULTIPLE, &level) == 0 && level == SHMEM_THREAD_MULTIPLE);
  me = shmem_my_pe();
  pes = shmem_n_pes();
  left = (me + pes - 1) % pes;
  right = (me + 1) % pes;

  int major = 0;
  int minor = 0;
  char name[SHMEM_MAX_NAME_LEN];
  shmem_info_get_version(&major, &minor);
  shmem_info_get_name(name);
  CHECK(major == 1 && minor == 5 && strcmp(name, SHMEM_VENDOR_STRING) == 0);
  CHECK(_my_pe() == me && _num_pes() == pes);
  CHECK(shmem_pe_accessible(pes - 1) && !shmem_pe_accessible(pes));
  shmem_quiet();
  shmem_barrier_all();
  CHECK(quiets == 1);

  if (argc == 1) {
    checkMemory();
    checkRma();
    checkAtomics();
    checkWaits();
    checkTeams();
  }
  checkCollectives();
  shmem_finalize();
  return 0;
}
