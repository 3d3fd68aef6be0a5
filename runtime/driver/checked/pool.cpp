#include "runtime/driver/checked/pool.h"

#include <bit>
#include <new>

namespace tilewire::check {
namespace {

constexpr size_t kGranule = 16;
constexpr size_t kSmall = 256;

// Small blocks go up in granules, and the others in powers of two.
size_t roundedSize(size_t bytes) {
  return bytes <= kSmall ? (bytes + kGranule - 1) / kGranule * kGranule : std::bit_ceil(bytes);
}

size_t classOf(size_t rounded) {
  return rounded <= kSmall ? rounded / kGranule
                           : kSmall / kGranule + std::countr_zero(rounded / kSmall);
}

} // namespace

thread_local constinit Pool *Pool::current = nullptr;

void *Pool::allocate(size_t bytes) {
  const size_t size = roundedSize(bytes);
  if (void *&first = freeBlocks[classOf(size)]; first != nullptr)
    return std::exchange(first, *static_cast<void **>(first));
  if (size > static_cast<size_t>(end - next))
    throw std::bad_alloc();
  return std::exchange(next, next + size);
}

void Pool::release(void *block, size_t bytes) {
  *static_cast<void **>(block) = std::exchange(freeBlocks[classOf(roundedSize(bytes))], block);
}

} // namespace tilewire::check
