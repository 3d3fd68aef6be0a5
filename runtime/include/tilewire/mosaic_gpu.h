// Launches a Mosaic GPU kernel that was compiled for a GPU. It needs the driver, and no compiler.

#ifndef TILEWIRE_MOSAIC_GPU_H
#define TILEWIRE_MOSAIC_GPU_H

#include <tilewire/mosaic.h>

#ifdef __cplusplus
extern "C" {
#endif

struct TilewireMosaicGpuKernel;

#pragma GCC visibility push(default)

// Returns null if the file is damaged or has another format version. It needs no GPU.
struct TilewireMosaicGpuKernel *tilewire_mosaic_gpu_load(const char *file, size_t bytes);
void tilewire_mosaic_gpu_unload(struct TilewireMosaicGpuKernel *kernel);

// Takes the inputs, then the outputs, and queues the kernel on a CUstream of the calling thread's
// context. Returns 0, or 1 if it was not launched. Any thread may call this. The kernel's peers are
// those of the thread's PE: see <tilewire/gpu.h>.
int tilewire_mosaic_gpu_launch(const struct TilewireMosaicGpuKernel *kernel,
                               const struct TilewireMosaicArray *arrays, size_t count,
                               void *stream);

// Describes the calling thread's latest failure in this library. Valid until its next one.
const char *tilewire_mosaic_gpu_error(void);

// An XLA_FFI_Handler for the CUDA platform, which launches on XLA's stream. The call's string
// attribute `program` is the file, and its operands and results are the inputs and outputs.
void *tilewire_mosaic_gpu_xla_handler(void *call_frame);

#pragma GCC visibility pop

#ifdef __cplusplus
}
#endif

#endif // TILEWIRE_MOSAIC_GPU_H
