// The host's side of a job on GPUs, for CUDA and HIP programs. <tilewire/device.h> has the
// kernels'. A stream, module or function is the vendor's own handle. Unless it says otherwise, a
// function returns 0, or else -1 and sets the text of tilewire_gpu_error.

#ifndef TILEWIRE_GPU_H
#define TILEWIRE_GPU_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#pragma GCC visibility push(default)

// Joins the job that the launcher started, and makes this PE's GPU the thread's current one.
// `device` is "cuda" or "hip", for the PEs to take the GPUs in turn, or a name such as "cuda:2".
int tilewire_gpu_init(const char *device);
int tilewire_gpu_finalize(void);

// Each gives -1 before init.
int tilewire_gpu_my_pe(void);
int tilewire_gpu_n_pes(void);

// Collective. The memory is symmetric and zeroed. Null on failure.
void *tilewire_gpu_malloc(size_t bytes);
int tilewire_gpu_free(void *address);

// Makes a module that holds the device library act for this PE. Call it before any launch.
int tilewire_gpu_init_module(void *module);

// Fails if so many blocks cannot run at once, as tilewire_grid_barrier needs.
int tilewire_gpu_check_resident(void *function, uint64_t blocks, int threads, size_t shared_bytes);

// Waits for this PE's GPU and copy engine, and fails if a kernel has. The barrier then also waits
// for all PEs.
int tilewire_gpu_synchronize(void);
int tilewire_gpu_barrier_all(void);

// These only queue work. `op` is a TILEWIRE_SIGNAL_* and `compare` a TILEWIRE_CMP_*.
int tilewire_gpu_barrier_on_stream(int team, void *stream);
int tilewire_gpu_put_on_stream(void *dest, const void *source, size_t bytes, int pe, void *stream);
int tilewire_gpu_get_on_stream(void *dest, const void *source, size_t bytes, int pe, void *stream);
int tilewire_gpu_signal_on_stream(uint64_t *address, uint64_t value, int op, int pe, void *stream);
int tilewire_gpu_wait_on_stream(const uint64_t *address, int compare, uint64_t value, void *stream);

// Describes the calling thread's latest failure in this library. Valid until its next one.
const char *tilewire_gpu_error(void);

#pragma GCC visibility pop

#ifdef __cplusplus
}
#endif

#endif // TILEWIRE_GPU_H
