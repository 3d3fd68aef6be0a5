#ifndef TILEWIRE_RUNTIME_SHMEM_LARGE_COPY_H
#define TILEWIRE_RUNTIME_SHMEM_LARGE_COPY_H

#include <cstddef>

namespace tilewire::shmem {

// About the size of a second-level cache.
inline constexpr size_t kLargeCopy = size_t{1} << 20;

// As memmove, for kLargeCopy bytes or more.
void copyLarge(void *dest, const void *source, size_t bytes) noexcept;

} // namespace tilewire::shmem

#endif // TILEWIRE_RUNTIME_SHMEM_LARGE_COPY_H
