// client FILE: launches a saved kernel twice on a stream, on one matrix of 64 x 64 integers that
// counts up from 0, and prints the matrix's last element.

#include <cuda.h>
#include <stdio.h>
#include <stdlib.h>
#include <tilewire/mosaic_gpu.h>

enum { kSide = 64 };

static void check(CUresult status) {
  if (status == CUDA_SUCCESS)
    return;
  fprintf(stderr, "CUDA error %d\n", status);
  exit(1);
}

static int complain(void) {
  fprintf(stderr, "%s\n", tilewire_mosaic_gpu_error());
  return 1;
}

int main(int count, char **arguments) {
  static char contents[1 << 20];
  FILE *file = count == 2 ? fopen(arguments[1], "rb") : NULL;
  if (file == NULL)
    return 2;
  const size_t bytes = fread(contents, 1, sizeof(contents), file);
  fclose(file);
  struct TilewireMosaicGpuKernel *kernel = tilewire_mosaic_gpu_load(contents, bytes);
  if (kernel == NULL)
    return complain();

  static int32_t numbers[kSide * kSide];
  for (int index = 0; index < kSide * kSide; ++index)
    numbers[index] = index;
  CUcontext context = NULL;
  CUstream stream = NULL;
  CUdeviceptr address = 0;
  check(cuInit(0));
  check(cuDevicePrimaryCtxRetain(&context, 0));
  check(cuCtxSetCurrent(context));
  check(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
  check(cuMemAlloc(&address, sizeof(numbers)));
  check(cuMemcpyAsync(address, (CUdeviceptr)numbers, sizeof(numbers), stream));

  const int64_t shape[] = {kSide, kSide};
  const struct TilewireMosaicArray matrix = {(void *)address, "i32", shape, 2, 1};
  for (int turn = 0; turn < 2; ++turn)
    if (tilewire_mosaic_gpu_launch(kernel, &matrix, 1, stream) != 0)
      return complain();
  check(cuMemcpyAsync((CUdeviceptr)numbers, address, sizeof(numbers), stream));
  check(cuStreamSynchronize(stream));
  printf("%d\n", numbers[kSide * kSide - 1]);
  tilewire_mosaic_gpu_unload(kernel);
  return 0;
}
