// An OpenSHMEM program that calls whichever `ring` it was linked with.

#include <shmem.h>
#include <stdint.h>
#include <stdio.h>

void ring(uint32_t *inbox);

int main(void) {
  shmem_init();
  uint32_t *inbox = shmem_malloc(sizeof(*inbox));
  ring(inbox);
  shmem_barrier_all();
  printf("PE %d heard from PE %u\n", shmem_my_pe(), *inbox);
  shmem_finalize();
  return 0;
}
