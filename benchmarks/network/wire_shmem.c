#include "wire.h"

#include <shmem.h>

static char *in, *out;
static long *flag;
static int me;

int wireOpen(char **inbox, char **outbox) {
  shmem_init();
  *inbox = in = shmem_malloc(kInboxBytes);
  *outbox = out = shmem_malloc(kInboxBytes);
  flag = shmem_calloc(1, sizeof(long));
  return me = shmem_my_pe();
}

void wireClose(void) { shmem_finalize(); }

void wireSend(long value) { shmem_long_p(flag, value, 1 - me); }

void wireAwait(long value) { shmem_long_wait_until(flag, SHMEM_CMP_GE, value); }

void wireStream(size_t bytes, int count) {
  for (int i = 0; i < count && me == 0; ++i)
    shmem_putmem_nbi(in, out, bytes, 1);
  shmem_quiet();
}
