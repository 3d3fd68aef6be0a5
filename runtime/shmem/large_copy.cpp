#include "runtime/shmem/large_copy.h"

#include <cstdint>
#include <cstring>

#if defined(__x86_64__)
#include <cpuid.h>
#endif

namespace tilewire::shmem {

#if defined(__x86_64__)
namespace {

// On AMD cores glibc changes from `rep movsb` to a vector loop above the second-level cache, where
// Zen 5's string move, which does not read the destination first, is a fifth to a third faster.
bool prefersStringMove() {
  constexpr unsigned kZen5 = 0x1a;
  unsigned signature = 0;
  unsigned unused = 0;
  __get_cpuid(1, &signature, &unused, &unused, &unused);
  const unsigned family = ((signature >> 8) & 0xf) + ((signature >> 20) & 0xff);
  return __builtin_cpu_is("amd") && family >= kZen5;
}

} // namespace

void copyLarge(void *dest, const void *source, size_t bytes) noexcept {
  static const bool isPreferred = prefersStringMove();
  const uintptr_t gap = reinterpret_cast<uintptr_t>(dest) - reinterpret_cast<uintptr_t>(source);
  const bool areApart = gap >= bytes && -gap >= bytes;
  if (!isPreferred || !areApart || gap % 64 != 0) {
    std::memmove(dest, source, bytes);
    return;
  }
  // Later stores, such as a signal, are ordered after the whole string move.
  asm volatile("rep movsb" : "+D"(dest), "+S"(source), "+c"(bytes) : : "memory");
}
#else
void copyLarge(void *dest, const void *source, size_t bytes) noexcept {
  std::memmove(dest, source, bytes);
}
#endif

} // namespace tilewire::shmem
