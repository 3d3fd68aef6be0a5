// Times one library's wire, and prints one line of "name,unit,value" for each figure.

#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif

#include "wire.h"

#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { kBatches = 7 };

static int me;
static long turn;

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return (double)time.tv_sec + ((double)time.tv_nsec * 1e-9);
}

static void pinToOwnCore(void) {
  cpu_set_t allowed;
  cpu_set_t own;
  sched_getaffinity(0, sizeof allowed, &allowed);
  CPU_ZERO(&own);
  for (int core = 0, seen = 0; CPU_COUNT(&own) == 0; core = (core + 1) % CPU_SETSIZE)
    if (CPU_ISSET(core, &allowed) && seen++ == me)
      CPU_SET(core, &own);
  sched_setaffinity(0, sizeof own, &own);
}

static void roundTrip(void) {
  ++turn;
  if (me == 1)
    wireAwait(turn);
  wireSend(turn);
  if (me == 0)
    wireAwait(turn);
}

static int compare(const void *a, const void *b) {
  return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

// The median time of one repeat, which is a round trip if there are no `bytes`.
static double timed(int repeats, size_t bytes, int count) {
  double seconds[kBatches];
  for (int batch = 0; batch < kBatches; ++batch) {
    roundTrip();
    const double start = now();
    for (int repeat = 0; repeat < repeats; ++repeat) {
      if (bytes == 0)
        roundTrip();
      else
        wireStream(bytes, count);
    }
    seconds[batch] = (now() - start) / repeats;
  }
  roundTrip();
  qsort(seconds, kBatches, sizeof(double), compare);
  return seconds[kBatches / 2];
}

static void show(const char *figure, double value) {
  if (me == 0)
    printf("%s,%f\n", figure, value);
}

int main(void) {
  char *inbox = NULL;
  char *outbox = NULL;
  me = wireOpen(&inbox, &outbox);
  pinToOwnCore();
  for (int i = 0; i < kInboxBytes; ++i)
    outbox[i] = (char)(i % 251);

  show("8-byte put (half a round trip),us", timed(2000, 0, 0) / 2 * 1e6);
  show("8-byte put and its completion,us", timed(1000, 8, 1) * 1e6);
  show("64 KiB puts,GB/s", 64.0 * (64 << 10) / timed(10, 64 << 10, 64) / 1e9);
  show("4 MiB puts,GB/s", 8.0 * kInboxBytes / timed(3, kInboxBytes, 8) / 1e9);

  const int isWrong = me == 1 && memcmp(inbox, outbox, kInboxBytes) != 0;
  wireClose();
  return isWrong;
}
