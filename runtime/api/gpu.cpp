// <tilewire/gpu.h>.

#include "runtime/base/error.h"
#include "runtime/driver/gpu/gpu_pe.h"
#include "runtime/driver/select.h"

#include <tilewire/gpu.h>

using namespace tilewire;
using gpu::requireGpu;

namespace {

template <class Body>
int statusOf(Body body) {
  return catchError(body) ? -1 : 0;
}

} // namespace

int tilewire_gpu_init(const char *device) {
  return statusOf([&] {
    if (device == nullptr || !isGpu(device))
      throw Error(Error::Invalid, "tilewire_gpu_init: the device must be a GPU");
    attachDevice(initialize(), device, 0);
  });
}

int tilewire_gpu_finalize(void) {
  const int status = statusOf([] { requireGpu("tilewire_gpu_finalize").finish(); });
  return statusOf(finalize) | status;
}

int tilewire_gpu_my_pe(void) { return currentPe() != nullptr ? currentPe()->myPe() : -1; }
int tilewire_gpu_n_pes(void) { return currentPe() != nullptr ? currentPe()->nPes() : -1; }

void *tilewire_gpu_malloc(size_t bytes) {
  void *address = nullptr;
  catchError([&] { address = requireGpu("tilewire_gpu_malloc").allocate(bytes, 1); });
  return address;
}

int tilewire_gpu_free(void *address) {
  return statusOf([&] { requireGpu("tilewire_gpu_free").free(address); });
}

int tilewire_gpu_init_module(void *module) {
  return statusOf([&] {
    if (!requireGpu("tilewire_gpu_init_module").initModule(module))
      throw Error(Error::Invalid, "tilewire_gpu_init_module: the module has no device library");
  });
}

int tilewire_gpu_check_resident(void *function, uint64_t blocks, int threads, size_t shared_bytes) {
  return statusOf([&] {
    requireGpu("tilewire_gpu_check_resident")
        .checkResident(function, "the kernel", blocks, threads, shared_bytes);
  });
}

int tilewire_gpu_synchronize(void) {
  return statusOf([] { requireGpu("tilewire_gpu_synchronize").synchronize(); });
}

int tilewire_gpu_barrier_all(void) {
  return statusOf([] { requireGpu("tilewire_gpu_barrier_all").barrier(device::kTeamWorld); });
}

int tilewire_gpu_barrier_on_stream(int team, void *stream) {
  return statusOf([&] { requireGpu("barrier_on_stream").barrierOnStream(stream, team); });
}

int tilewire_gpu_put_on_stream(void *dest, const void *source, size_t bytes, int pe, void *stream) {
  return statusOf(
      [&] { requireGpu("put_on_stream").putOnStream(stream, dest, source, bytes, pe); });
}

int tilewire_gpu_get_on_stream(void *dest, const void *source, size_t bytes, int pe, void *stream) {
  return statusOf(
      [&] { requireGpu("get_on_stream").getOnStream(stream, dest, source, bytes, pe); });
}

int tilewire_gpu_signal_on_stream(uint64_t *address, uint64_t value, int op, int pe, void *stream) {
  return statusOf([&] {
    requireGpu("signal_on_stream").signalOnStream(stream, address, sizeof(value), value, op, pe);
  });
}

int tilewire_gpu_wait_on_stream(const uint64_t *address, int compare, uint64_t value,
                                void *stream) {
  return statusOf([&] {
    requireGpu("wait_on_stream")
        .waitOnStream(stream, address, sizeof(value), false, compare, value);
  });
}

const char *tilewire_gpu_error(void) { return lastError(); }
