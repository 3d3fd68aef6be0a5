// The symmetric heap.

#include "device/core/barrier.h"
#include "runtime/pe/pe.h"
#include "runtime/shmem/call.h"

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <cstring>

using namespace tilewire;
using namespace tilewire::shmem;

namespace {

// The heap's errors reach every PE. A full heap gives null, as the specification asks.
template <class Action>
void *onHeap(const char *function, Action action) noexcept {
  return guarded(function, [&](Call call) -> void * {
    try {
      return action(call, static_cast<Pe *>(call.state().owner)->heap());
    } catch (const std::exception &error) {
      const Error::Kind kind = kindOf(error);
      if (kind != Error::HeapFull && kind != Error::Invalid)
        throw;
      report("%s: %s", function, error.what());
      if (kind == Error::HeapFull)
        return nullptr;
      // The first exit ends the job, so all must have spoken before it.
      std::fflush(nullptr);
      device::sync(call, device::kTeamWorld);
      std::_Exit(EXIT_FAILURE);
    }
  });
}

void *allocate(const char *function, size_t bytes, size_t alignment = 1) {
  return onHeap(function, [&](Call, SymmetricHeap &heap) {
    return bytes != 0 ? heap.allocate(bytes, alignment) : nullptr;
  });
}

void *release(const char *function, void *address) {
  return onHeap(function, [&](Call, SymmetricHeap &heap) {
    if (address != nullptr)
      heap.free(address);
    return nullptr;
  });
}

} // namespace

SHMEM_DEFINE(void *, _malloc, size_t size) { return allocate(SHMEM_NAME, size); }

// All of the heap suits every use.
SHMEM_DEFINE(void *, _malloc_with_hints, size_t size, long hints) {
  return allocate(SHMEM_NAME, size);
}

// Every allocation is zeroed.
SHMEM_DEFINE(void *, _calloc, size_t count, size_t size) {
  size_t bytes = 0;
  return allocate(SHMEM_NAME, __builtin_mul_overflow(count, size, &bytes) ? SIZE_MAX : bytes);
}

SHMEM_DEFINE(void *, _align, size_t alignment, size_t size) {
  if (alignment > HeapMemory::kAlignment) {
    pshmem_barrier_all();
    report("%s: the alignment can be at most %zu, not %zu", SHMEM_NAME, HeapMemory::kAlignment,
           alignment);
    return nullptr;
  }
  return allocate(SHMEM_NAME, size, alignment);
}

SHMEM_DEFINE(void *, _realloc, void *ptr, size_t size) {
  if (size == 0)
    return release(SHMEM_NAME, ptr);
  return onHeap(SHMEM_NAME, [&](Call, SymmetricHeap &heap) {
    // Allocating is a barrier, so no put to the old block is still under way. Freeing is another,
    // so no peer writes to the new block before it is filled.
    void *moved = heap.allocate(size);
    if (ptr != nullptr) {
      std::memcpy(moved, ptr, std::min(size, heap.sizeOf(ptr).value_or(0)));
      heap.free(ptr);
    }
    return moved;
  });
}

SHMEM_DEFINE(void, _free, void *ptr) { release(SHMEM_NAME, ptr); }

void *shmalloc(size_t size) { return pshmem_malloc(size); }

void *shmemalign(size_t alignment, size_t size) { return pshmem_align(alignment, size); }

void *shrealloc(void *ptr, size_t size) { return pshmem_realloc(ptr, size); }

void shfree(void *ptr) { pshmem_free(ptr); }
