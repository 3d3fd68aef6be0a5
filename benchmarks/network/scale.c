// Starts, passes a barrier and an all-to-all, and prints what each step has cost the average PE.

#include <dirent.h>
#include <shmem.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { kSteps = 3, kCosts = 4 };

static double costs[kSteps][kCosts];

static double seconds(clockid_t clock) {
  struct timespec time;
  clock_gettime(clock, &time);
  return (double)time.tv_sec + ((double)time.tv_nsec * 1e-9);
}

// Pages that several processes share count in part.
static double mebibytes(void) {
  FILE *file = fopen("/proc/self/smaps_rollup", "r");
  char line[256];
  double kibibytes = 0;
  while (fgets(line, sizeof line, file) != NULL)
    if (strncmp(line, "Pss:", 4) == 0)
      kibibytes = strtod(line + 4, NULL);
  fclose(file);
  return kibibytes / 1024;
}

static double descriptors(void) {
  DIR *folder = opendir("/proc/self/fd");
  int count = -3;
  while (readdir(folder) != NULL)
    ++count;
  closedir(folder);
  return count;
}

static void note(int step, double start) {
  costs[step][0] = seconds(CLOCK_MONOTONIC) - start;
  costs[step][1] = seconds(CLOCK_PROCESS_CPUTIME_ID);
  costs[step][2] = mebibytes();
  costs[step][3] = descriptors();
}

int main(void) {
  const double start = seconds(CLOCK_MONOTONIC);
  shmem_init();
  note(0, start);
  const int me = shmem_my_pe();
  const int pes = shmem_n_pes();
  long *source = shmem_calloc(pes, sizeof(long));
  long *dest = shmem_calloc(pes, sizeof(long));
  for (int pe = 0; pe < pes; ++pe)
    source[pe] = ((long)me * pes) + pe;
  shmem_barrier_all();
  note(1, start);
  shmem_long_alltoall(SHMEM_TEAM_WORLD, dest, source, 1);
  note(2, start);
  for (int pe = 0; pe < pes; ++pe)
    if (dest[pe] != ((long)pe * pes) + me)
      shmem_global_exit(1);

  shmem_double_sum_reduce(SHMEM_TEAM_WORLD, costs[0], costs[0], (size_t)kSteps * kCosts);
  if (me == 0) {
    const char *steps[kSteps] = {"shmem_init", "a barrier", "an all-to-all"};
    puts("| After | Seconds | CPU seconds | MiB | Descriptors |\n|---|---:|---:|---:|---:|");
    for (int step = 0; step < kSteps; ++step)
      printf("| %s | %.1f | %.2f | %.1f | %.0f |\n", steps[step], costs[step][0] / pes,
             costs[step][1] / pes, costs[step][2] / pes, costs[step][3] / pes);
  }
  shmem_finalize();
  return 0;
}
