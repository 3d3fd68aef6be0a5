// A GPU driver whose memory is the host's, under the names of both CUDA and HIP. It runs no kernel.
// FAKE_MEMORY limits each allocation, and FAKE_NO_PEER_ACCESS refuses to map another GPU's. A test
// can play the GPU through the variables whose names begin with `fake`.
// FAKE_PCIE joins the GPUs by links without atomics, and FAKE_HIDDEN hides each from the others'
// PEs. FAKE_NO_DOORBELL refuses to map a NIC's registers, and with FAKE_AMPERE a NIC's writes have
// no order. FAKE_HIP is HIP's version, and with FAKE_ALIASES it maps host memory at other
// addresses. With FAKE_MULTICAST the GPUs have multicast objects, which only say what is bound to
// them.

#define _GNU_SOURCE
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/uio.h>
#include <unistd.h>

enum { kInvalidValue = 1, kOutOfMemory = 2, kNoPeerAccess = 217, kNotFound = 500, kNotReady = 600 };
enum {
  kHasMulticast = 132,
  kWriteOrder = 118,
  kIoMemory = 4,
  kHipPcie = 2,
  kHipInfinityFabric = 4
};
enum { kStateBytes = 1136 };

// A bit for each of the streams 0 to 63.
volatile uint64_t fakeBusyStreams, fakeCapturingStreams;
// Stands for each module's pointer to the copy engine's ring.
void *fakeCopyRing;
// What the calling thread has pinned first, which is its PE's mailbox.
static _Thread_local void *firstPinned;
void *fakeFirstPinned(void) { return firstPinned; }

#define CALL(cuda, hip, ...)                                                                       \
  int cuda(__VA_ARGS__);                                                                           \
  int hip(__VA_ARGS__) __attribute__((alias(#cuda)));                                              \
  int cuda(__VA_ARGS__)
#define IDLE(cuda, hip)                                                                            \
  CALL(cuda, hip, void) { return 0; }

static int give(void *place, uint64_t value, size_t bytes) {
  memcpy(place, &value, bytes);
  return 0;
}

static int setting(const char *name, int otherwise) {
  const char *text = getenv(name);
  return text != NULL ? (int)strtol(text, NULL, 0) : otherwise;
}

IDLE(cuInit, hipInit)
IDLE(cuCtxSetCurrent, hipSetDevice)
IDLE(cuCtxSynchronize, hipDeviceSynchronize)
IDLE(cuMemHostUnregister, hipHostUnregister)
IDLE(cuStreamDestroy_v2, hipStreamDestroy)
IDLE(cuStreamSynchronize, hipStreamSynchronize)
IDLE(cuStreamWriteValue32_v2, hipStreamWriteValue32)
IDLE(cuStreamWriteValue64_v2, hipStreamWriteValue64)
IDLE(cuModuleLoadData, hipModuleLoadData)
IDLE(cuModuleUnload, hipModuleUnload)
IDLE(cuModuleGetFunction, hipModuleGetFunction)
IDLE(cuFuncSetAttribute, hipFuncSetAttribute)
IDLE(cuLaunchKernel, hipModuleLaunchKernel)

int cuDevicePrimaryCtxRetain(void **context) { return give((void *)context, 1, 8); }
int cuCtxCreate_v2(void **context) { return give((void *)context, 2, 8); }
int cuCtxDestroy_v2(void) { return 0; }
int hipRuntimeGetVersion(int *version) { return give(version, setting("FAKE_HIP", 70100000), 4); }

CALL(cuGetErrorString, hipDrvGetErrorString, int error, const char **text) {
  *text = error == kNoPeerAccess ? "peer access is not supported" : "out of memory";
  return 0;
}
CALL(cuDeviceGetCount, hipGetDeviceCount, int *count) {
  return give(count, setting("FAKE_GPUS", 2), 4);
}
CALL(cuDeviceGetAttribute, hipDeviceGetAttribute, int *value, int attribute) {
  if (attribute == kWriteOrder)
    return give(value, setting("FAKE_AMPERE", 0) ? 0 : 100, 4);
  return give(value, attribute == kHasMulticast ? setting("FAKE_MULTICAST", 0) : 10, 4);
}
CALL(cuDeviceGetPCIBusId, hipDeviceGetPCIBusId, char *text, int size, int gpu) {
  return snprintf(text, size, "%d", gpu) < 0;
}
CALL(cuDeviceGetByPCIBusId, hipDeviceGetByPCIBusId, int *gpu, const char *text) {
  return setting("FAKE_HIDDEN", 0) ? kInvalidValue : give(gpu, strtol(text, NULL, 10), 4);
}
CALL(cuDeviceCanAccessPeer, hipDeviceCanAccessPeer, int *can) {
  return give(can, !setting("FAKE_NO_PEER_ACCESS", 0), 4);
}
int cuDeviceGetP2PAttribute(int *value, int attribute, int from, int to) {
  return from == to ? kInvalidValue : give(value, !setting("FAKE_PCIE", 0), 4);
}
int hipExtGetLinkTypeAndHopCount(int from, int to, uint32_t *link) {
  return give(link, setting("FAKE_PCIE", 0) ? kHipPcie : kHipInfinityFabric, 4);
}
CALL(cuMemGetInfo_v2, hipMemGetInfo, size_t *available, size_t *total) {
  return give(available, setting("FAKE_MEMORY", 1 << 30), 8) | give(total, 1 << 30, 8);
}
CALL(cuMemGetAllocationGranularity, hipMemGetAllocationGranularity, size_t *bytes) {
  return give(bytes, 2 << 20, 8);
}
CALL(cuMemAddressReserve, hipMemAddressReserve, void **address, size_t bytes) {
  *address = mmap(NULL, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  return *address == MAP_FAILED;
}
CALL(cuMemAddressFree, hipMemAddressFree, void *address, size_t bytes) {
  return munmap(address, bytes);
}
// A handle is a file descriptor.
CALL(cuMemCreate, hipMemCreate, intptr_t *handle, size_t bytes) {
  if (bytes > (size_t)setting("FAKE_MEMORY", 1 << 30))
    return kOutOfMemory;
  *handle = memfd_create("fake GPU", MFD_CLOEXEC);
  return ftruncate((int)*handle, (off_t)bytes);
}
CALL(cuMemRelease, hipMemRelease, intptr_t handle) { return close((int)handle); }
CALL(cuMemExportToShareableHandle, hipMemExportToShareableHandle, int *file, intptr_t handle) {
  return give(file, dup((int)handle), 4);
}
CALL(cuMemImportFromShareableHandle, hipMemImportFromShareableHandle, intptr_t *handle,
     intptr_t file) {
  return setting("FAKE_NO_PEER_ACCESS", 0) ? kNoPeerAccess : give(handle, dup((int)file), 8);
}
// The file holds the range that it stands for.
CALL(cuMemGetHandleForAddressRange, hipMemGetHandleForAddressRange, int *file, void *address,
     size_t bytes) {
  const struct iovec range = {address, bytes};
  *file = memfd_create("dma-buf", MFD_CLOEXEC);
  return write(*file, &range, sizeof range) < 0;
}
int cuMemSetAccess(void) { return 0; }
// As in ROCm 7.2, the size must be the sum of the first few parts that were mapped.
int hipMemSetAccess(void *address, size_t bytes) {
  static _Thread_local size_t sums[64];
  static _Thread_local int count;
  sums[count] = bytes + (count > 0 ? sums[count - 1] : 0);
  ++count;
  for (int i = 0; i < count; ++i)
    if (sums[i] == bytes)
      return 0;
  return kInvalidValue;
}
CALL(cuMemMap, hipMemMap, void *address, size_t bytes, size_t offset, intptr_t handle) {
  return mmap(address, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, (int)handle,
              (off_t)offset) != address;
}
CALL(cuMemUnmap, hipMemUnmap, void *address, size_t bytes) {
  return mmap(address, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) != address;
}
int cuMemHostRegister_v2(void *host, size_t bytes, unsigned flags) {
  firstPinned = firstPinned != NULL ? firstPinned : host;
  return flags & kIoMemory && setting("FAKE_NO_DOORBELL", 0) ? kInvalidValue : 0;
}
static struct Alias {
  char *host, *device;
  size_t bytes;
} aliases[256];
static int aliasCount;
// Whether a GPU would fault on the address, because it is only the host's.
int fakeIsHostsAlias(const char *address) {
  for (int i = 0; i < aliasCount; ++i)
    if (address >= aliases[i].host && address < aliases[i].host + aliases[i].bytes)
      return 1;
  return 0;
}
int hipHostRegister(void *host, size_t bytes, unsigned flags) {
  if (flags & kIoMemory)
    return kInvalidValue;
  if (setting("FAKE_ALIASES", 0)) {
    const int file = memfd_create("alias", MFD_CLOEXEC);
    if (write(file, host, bytes) < 0 || cuMemMap(host, bytes, 0, file) != 0)
      return kOutOfMemory;
    aliases[aliasCount++] =
        (struct Alias){host, mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0), bytes};
    close(file);
  }
  return cuMemHostRegister_v2(host, bytes, flags);
}
int cuMulticastCreate(intptr_t *handle, const size_t *properties) {
  return cuMemCreate(handle, properties[1]);
}
// The object's first byte counts its GPUs.
int cuMulticastAddDevice(intptr_t handle) {
  char *count = mmap(NULL, 1, PROT_READ | PROT_WRITE, MAP_SHARED, (int)handle, 0);
  __atomic_fetch_add(count, 1, __ATOMIC_RELAXED);
  return munmap(count, 1);
}
int cuMulticastBindAddr(intptr_t handle, size_t offset, void *address, size_t bytes) {
  char count = 0;
  return pread((int)handle, &count, 1, 0) != 1 ||
         printf("bound %zu MiB of %d GPUs\n", bytes >> 20, count) < 0;
}
int cuMulticastUnbind(void) { return 0; }
CALL(cuMemHostGetDevicePointer_v2, hipHostGetDevicePointer, void **address, void *host) {
  for (int i = aliasCount; i-- > 0;)
    if (aliases[i].host == host)
      return give((void *)address, (uintptr_t)aliases[i].device, 8);
  return give((void *)address, (uintptr_t)host, 8);
}
CALL(cuMemAlloc_v2, hipMalloc, void **address, size_t bytes) {
  return posix_memalign(address, 256, bytes);
}
CALL(cuMemFree_v2, hipFree, void *address) {
  free(address);
  return 0;
}
// As for pageable memory.
CALL(cuPointerGetAttribute, hipPointerGetAttribute, void) { return kInvalidValue; }
CALL(cuStreamCreate, hipStreamCreateWithFlags, void **stream) { return give((void *)stream, 1, 8); }
CALL(cuStreamQuery, hipStreamQuery, uintptr_t stream) {
  return fakeBusyStreams >> stream & 1 ? kNotReady : 0;
}
CALL(cuStreamIsCapturing, hipStreamIsCapturing, uintptr_t stream, int *status) {
  return give(status, fakeCapturingStreams >> stream & 1, 4);
}
CALL(cuMemsetD8Async, hipMemsetD8Async, void *dest, unsigned char value, size_t bytes) {
  return memset(dest, value, bytes) != dest;
}
CALL(cuMemcpyAsync, hipMemcpyAsync, void *dest, const void *source, size_t bytes) {
  return memmove(dest, source, bytes) != dest;
}
// It copies from the host, and takes its argument for an array of words.
int cuMemcpy2DAsync_v2(const size_t *copy) {
  enum { kSource = 3, kSourcePitch = 6, kDest = 11, kDestPitch = 13, kWidth, kRows };
  for (size_t row = 0; row < copy[kRows]; ++row)
    memcpy((char *)copy[kDest] + (row * copy[kDestPitch]),
           (char *)copy[kSource] + (row * copy[kSourcePitch]), copy[kWidth]);
  return 0;
}
// A module that the driver has loaded is null. Any other is the address of its state block.
CALL(cuModuleGetGlobal_v2, hipModuleGetGlobal, void **address, size_t *bytes, void *module,
     const char *name) {
  if (module == NULL)
    return kNotFound;
  if (strcmp(name, "tilewireCopyRing") == 0)
    return give((void *)address, (uintptr_t)&fakeCopyRing, 8);
  return give((void *)address, (uintptr_t)module, 8) | give(bytes, kStateBytes, 8);
}
CALL(cuOccupancyMaxActiveBlocksPerMultiprocessor,
     hipModuleOccupancyMaxActiveBlocksPerMultiprocessor, int *blocks) {
  return give(blocks, 3, 4);
}
