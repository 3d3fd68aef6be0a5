// <tilewire/gpu.h>, across which no exception passes.

#include "runtime/gpu/gpu_pe.h"
#include "runtime/pe/current.h"

#include <tilewire/gpu.h>

using namespace tilewire;
using gpu::requireGpu;

namespace {

thread_local std::string lastError;

template <class Call>
int guarded(Call call) {
  try {
    call();
    return 0;
  } catch (const std::exception &error) {
    lastError = error.what();
    return -1;
  }
}

} // namespace

int tilewire_gpu_init(const char *device) {
  return guarded([&] {
    if (device == nullptr || !gpu::parseDevice(device))
      throw std::invalid_argument("tilewire_gpu_init: the device must be a GPU");
    gpu::attachDevice(initialize(), device, 0);
  });
}

int tilewire_gpu_finalize(void) {
  const int status = guarded([] { requireGpu("tilewire_gpu_finalize").finish(); });
  return guarded(finalize) | status;
}

int tilewire_gpu_my_pe(void) { return currentPe() != nullptr ? currentPe()->myPe() : -1; }
int tilewire_gpu_n_pes(void) { return currentPe() != nullptr ? currentPe()->nPes() : -1; }

void *tilewire_gpu_malloc(size_t bytes) {
  void *address = nullptr;
  guarded([&] { address = requireGpu("tilewire_gpu_malloc").allocate(bytes, 1); });
  return address;
}

int tilewire_gpu_free(void *address) {
  return guarded([&] { requireGpu("tilewire_gpu_free").free(address); });
}

int tilewire_gpu_init_module(void *module) {
  return guarded([&] {
    if (!requireGpu("tilewire_gpu_init_module").initModule(module))
      throw std::invalid_argument("tilewire_gpu_init_module: the module has no device library");
  });
}

int tilewire_gpu_check_resident(void *function, uint64_t blocks, int threads, size_t shared_bytes) {
  return guarded([&] {
    requireGpu("tilewire_gpu_check_resident")
        .checkResident(function, "the kernel", blocks, threads, shared_bytes);
  });
}

int tilewire_gpu_synchronize(void) {
  return guarded([] { requireGpu("tilewire_gpu_synchronize").synchronize(); });
}

int tilewire_gpu_barrier_all(void) {
  return guarded([] { requireGpu("tilewire_gpu_barrier_all").barrier(device::kTeamWorld); });
}

int tilewire_gpu_barrier_on_stream(int team, void *stream) {
  return guarded([&] { requireGpu("barrier_on_stream").barrierOnStream(stream, team); });
}

int tilewire_gpu_put_on_stream(void *dest, const void *source, size_t bytes, int pe, void *stream) {
  return guarded([&] { requireGpu("put_on_stream").putOnStream(stream, dest, source, bytes, pe); });
}

int tilewire_gpu_get_on_stream(void *dest, const void *source, size_t bytes, int pe, void *stream) {
  return guarded([&] { requireGpu("get_on_stream").getOnStream(stream, dest, source, bytes, pe); });
}

int tilewire_gpu_signal_on_stream(uint64_t *address, uint64_t value, int op, int pe, void *stream) {
  return guarded([&] {
    requireGpu("signal_on_stream").signalOnStream(stream, address, sizeof(value), value, op, pe);
  });
}

int tilewire_gpu_wait_on_stream(const uint64_t *address, int compare, uint64_t value,
                                void *stream) {
  return guarded([&] {
    requireGpu("wait_on_stream")
        .waitOnStream(stream, address, sizeof(value), false, compare, value);
  });
}

const char *tilewire_gpu_error(void) { return lastError.c_str(); }
