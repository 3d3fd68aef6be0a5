// Times OpenSHMEM calls between PEs, and prints one line of "name,unit,value" for each figure. It
// uses only OpenSHMEM 1.4, so that the one source builds against any library.
//
//   measure           latency, atomics and bandwidth between PEs 0 and 1
//   measure barriers  10,000 barriers on all PEs

#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif

#include <sched.h>
#include <shmem.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { kBatches = 7, kLargestPut = 64 << 20 };

static int me;
// Each has a cache line to itself.
static long *flag, *word;
static char *inbox, *outbox;
static long turn;
static size_t bytes;

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return (double)time.tv_sec + ((double)time.tv_nsec * 1e-9);
}

static void require(int condition, const char *what) {
  if (!condition) {
    fprintf(stderr, "PE %d: wrong result in %s\n", me, what);
    shmem_global_exit(1);
  }
}

// Both libraries get the same placement: PE i on the i-th allowed core.
static void pin(void) {
  cpu_set_t cores;
  sched_getaffinity(0, sizeof cores, &cores);
  int skip = me % CPU_COUNT(&cores);
  for (int core = 0; core < CPU_SETSIZE; ++core)
    if (CPU_ISSET(core, &cores) && skip-- != 0)
      CPU_CLR(core, &cores);
  sched_setaffinity(0, sizeof cores, &cores);
}

// One repeat is a round trip, with `bytes` of payload before each signal.
static void pingPong(long repeats) {
  for (long repeat = 0; repeat < repeats; ++repeat) {
    ++turn;
    if (me == 1)
      shmem_long_wait_until(flag, SHMEM_CMP_GE, turn);
    if (bytes != 0) {
      shmem_putmem(inbox, outbox, bytes, 1 - me);
      shmem_fence();
    }
    shmem_long_p(flag, turn, 1 - me);
    if (me == 0)
      shmem_long_wait_until(flag, SHMEM_CMP_GE, turn);
  }
}

static void barriers(long repeats) {
  for (long repeat = 0; repeat < repeats; ++repeat)
    shmem_barrier_all();
}

static void fetchAdds(long repeats) {
  if (me != 0)
    return;
  const long first = shmem_long_atomic_fetch(word, 1);
  for (long repeat = 0; repeat < repeats; ++repeat)
    require(shmem_long_atomic_fetch_add(word, 1, 1) == first + repeat, "fetch-add");
}

static void compareSwaps(long repeats) {
  if (me != 0)
    return;
  const long first = shmem_long_atomic_fetch(word, 1);
  for (long value = first; value < first + repeats; ++value)
    require(shmem_long_atomic_compare_swap(word, value, value + 1, 1) == value, "compare-swap");
}

static void adds(long repeats) {
  if (me != 0)
    return;
  const long first = shmem_long_atomic_fetch(word, 1);
  for (long repeat = 0; repeat < repeats; ++repeat)
    shmem_long_atomic_add(word, 1, 1);
  shmem_quiet();
  require(shmem_long_atomic_fetch(word, 1) == first + repeats, "add");
}

static void streamPuts(long repeats) {
  if (me != 0)
    return;
  for (long repeat = 0; repeat < repeats; ++repeat)
    shmem_putmem(inbox, outbox, bytes, 1);
  shmem_quiet();
}

// PE 0's best batch, in nanoseconds for each repeat. The first batch also warms up.
static double measure(void (*run)(long), long repeats) {
  double best = 1e30;
  for (int batch = 0; batch < kBatches; ++batch) {
    shmem_barrier_all();
    const double start = now();
    run(repeats);
    const double time = (now() - start) * 1e9 / (double)repeats;
    best = time < best ? time : best;
  }
  shmem_barrier_all();
  return best;
}

static void show(const char *name, const char *unit, double value) {
  if (me == 0)
    printf("%s,%s,%g\n", name, unit, value);
}

static void measureBandwidth(void) {
  static const size_t sizes[] = {8,         64,      512,     4 << 10,  32 << 10,
                                 256 << 10, 2 << 20, 8 << 20, 16 << 20, kLargestPut};
  for (size_t index = 0; index < sizeof sizes / sizeof *sizes; ++index) {
    bytes = sizes[index];
    for (size_t byte = 0; byte < bytes; ++byte)
      outbox[byte] = (char)((byte % 251) + index);
    const double time = measure(streamPuts, 2 + (long)(kLargestPut / (bytes + 512)));
    require(me != 1 || memcmp(inbox, outbox, bytes) == 0, "put");
    const int shift = bytes >> 20 ? 20 : bytes >> 10 ? 10 : 0;
    char name[32];
    snprintf(name, sizeof name, "put %zu %s", bytes >> shift,
             shift == 20   ? "MiB"
             : shift == 10 ? "KiB"
                           : "B");
    show(name, "GB/s", (double)bytes / time);
  }
}

static void measurePair(void) {
  require(shmem_n_pes() == 2, "the number of PEs");
  flag = shmem_align(4096, 4096);
  inbox = shmem_align(4096, kLargestPut);
  outbox = shmem_align(4096, kLargestPut);
  require(flag != NULL && inbox != NULL && outbox != NULL, "allocation");
  word = flag + 64;
  *flag = *word = 0;
  memset(inbox, 0, kLargestPut);
  memset(outbox, 1, kLargestPut);

  show("signal latency", "ns", measure(pingPong, 20000) / 2);
  bytes = 8;
  show("8 B put and signal", "ns", measure(pingPong, 20000) / 2);
  show("barrier", "ns", measure(barriers, 20000));
  show("fetch-add", "ns", measure(fetchAdds, 20000));
  show("compare-swap", "ns", measure(compareSwaps, 20000));
  show("add", "ns", measure(adds, 20000));
  measureBandwidth();
}

int main(int argc, char **argv) {
  shmem_init();
  me = shmem_my_pe();
  if (argc > 1 && strcmp(argv[1], "barriers") == 0) {
    shmem_barrier_all();
    const double start = now();
    barriers(10000);
    char name[40];
    snprintf(name, sizeof name, "10000 barriers on %d PEs", shmem_n_pes());
    show(name, "ms", (now() - start) * 1e3);
  } else {
    pin();
    measurePair();
  }
  fflush(stdout);
  shmem_finalize();
  return 0;
}
