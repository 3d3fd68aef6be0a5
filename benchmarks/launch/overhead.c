// What a launch costs beyond its programs, beside an OpenMP loop that makes the same calls.
// Build with GCC's -fopenmp, so that both use one thread pool. docs/launch.md has the command.

#include <tilewire/launch.h>

#include <stdio.h>
#include <stdlib.h>

static void empty(const uint64_t *arguments, const struct TilewireProgram *program) {
  (void)arguments;
  (void)program;
}

struct TilewireKernel plain = {TILEWIRE_KERNEL_ABI_VERSION, 0, 4096, "plain", empty};
struct TilewireKernel waits = {TILEWIRE_KERNEL_ABI_VERSION, TILEWIRE_KERNEL_WAITS, 4096, "waits",
                               empty};

static void launch(const struct TilewireKernel *kernel, int programs) {
  if (tilewire_launch(kernel, programs, 1, 1, NULL) != TILEWIRE_LAUNCH_OK) {
    fprintf(stderr, "%s\n", tilewire_launch_error());
    exit(1);
  }
}

static void loop(const struct TilewireKernel *kernel, int programs) {
#pragma omp parallel for num_threads(tilewire_launch_threads())
  for (int id = 0; id < programs; ++id) {
    const struct TilewireProgram program = {{id, 0, 0}, {programs, 1, 1}, NULL, NULL};
    kernel->run(NULL, &program);
  }
}

// The best of several batches, in nanoseconds for each grid.
static double measure(void (*run)(const struct TilewireKernel *, int),
                      const struct TilewireKernel *kernel, int programs) {
  const int repeats = 1 + (1000000 / (programs + 500));
  double best = 1e30;
  for (int batch = 0; batch < 9; ++batch) {
    const uint64_t start = tilewire_program_clock();
    for (int repeat = 0; repeat < repeats; ++repeat)
      run(kernel, programs);
    const double time = (double)(tilewire_program_clock() - start) / repeats;
    best = time < best ? time : best;
  }
  return best;
}

int main(void) {
  printf("%d threads, ns for each grid\n", tilewire_launch_threads());
  printf("%10s %12s %12s %12s\n", "programs", "plain", "can wait", "OpenMP loop");
  for (int programs = 1; programs <= 1000000; programs *= 100)
    printf("%10d %12.0f %12.0f %12.0f\n", programs, measure(launch, &plain, programs),
           measure(launch, &waits, programs), measure(loop, &plain, programs));
  return 0;
}
