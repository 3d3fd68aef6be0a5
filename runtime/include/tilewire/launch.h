// Runs a compiled kernel over a grid of programs, on the CPU's threads.

#ifndef TILEWIRE_LAUNCH_H
#define TILEWIRE_LAUNCH_H

#include <tilewire/kernel_abi.h>

#ifdef __cplusplus
extern "C" {
#endif

#pragma GCC visibility push(default)

enum TilewireLaunchStatus {
  TILEWIRE_LAUNCH_OK = 0,
  // The kernel, the grid or a setting is invalid. No program ran.
  TILEWIRE_LAUNCH_INVALID = 1,
  // A program called tilewire_program_fail.
  TILEWIRE_LAUNCH_PROGRAM_FAILED = 2,
  // A program was waiting when a peer died, or when the job was aborted or ran out of time.
  TILEWIRE_LAUNCH_JOB_FAILED = 3,
  // A Python signal handler raised an exception, as on Ctrl-C.
  TILEWIRE_LAUNCH_INTERRUPTED = 4,
  // There was no memory, or no memory mapping, left for an arena or a stack.
  TILEWIRE_LAUNCH_OUT_OF_RESOURCES = 5
};

// Runs every program of the grid and returns when all have ended. `arguments` holds one 64-bit slot
// for each argument of the kernel. Any thread may call this, also several at once. After a failure,
// some programs may not have run, and later launches work as usual.
enum TilewireLaunchStatus tilewire_launch(const struct TilewireKernel *kernel, int32_t grid_x,
                                          int32_t grid_y, int32_t grid_z,
                                          const uint64_t *arguments);

// Describes the calling thread's latest failure in this library. Valid until its next one.
const char *tilewire_launch_error(void);

// The most threads that a launch from the calling thread uses: TILEWIRE_NUM_THREADS, or else the
// OpenMP setting. Returns 0, and sets the error text, if TILEWIRE_NUM_THREADS is malformed.
int tilewire_launch_threads(void);

#pragma GCC visibility pop

#ifdef __cplusplus
}
#endif

#endif // TILEWIRE_LAUNCH_H
