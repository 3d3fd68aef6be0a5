// Goes before tests/gpu/fake_driver.c. Each page of 4 KiB after the first belongs to the next GPU.

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

int cuFuncSetAttribute(void) { return 0; }
int cuCtxGetDevice(int *device) { return *device = 0; }

int cuCtxGetId(void *context, unsigned long long *id) {
  *id = 1;
  return 0;
}

int cuDeviceGetAttribute(int *value, int attribute) {
  const char *text = getenv("FAKE_CAPABILITY");
  const int capability = text != NULL ? (int)strtol(text, NULL, 0) : 90;
  *value = attribute == 75 ? capability / 10 : capability % 10;
  return 0;
}

int cuPointerGetAttribute(int *device, int attribute, uintptr_t address) {
  *device = (int)(address / 4096) - 1;
  return *device < 0;
}

int cuStreamIsCapturing(void *stream, int *status) {
  *status = getenv("FAKE_CAPTURE") != NULL;
  return 0;
}

int cuModuleLoadData(const void **module, const void *image) { return (*module = image) == NULL; }
int cuModuleUnload(void) { return puts("unload") < 0; }

int cuTensorMapEncodeTiled(void *map, int type, unsigned rank, void *address, const long *sizes,
                           const long *strides, const unsigned *box, const unsigned *steps,
                           int interleave, int swizzle) {
  printf("map of %p: %ld x %ld, rows %ld bytes apart, box %u x %u, swizzle %d\n", address, sizes[0],
         sizes[1], strides[0], box[0], box[1], swizzle);
  return (uintptr_t)map % 64 != 0;
}

int cuLaunchKernel(void *function, unsigned x, unsigned y, unsigned z, unsigned threads,
                   unsigned rows, unsigned layers, unsigned bytes, void *stream) {
  printf("launch of %u x %u blocks of %u threads, with %u bytes, on stream %p\n", x, y, threads,
         bytes, stream);
  return 0;
}
