// Collectives for a job that has a network, where a round trip is dear and a PE should talk to few
// others. The data rides on the messages of a barrier, and so takes a logarithmic number of steps.
// Each call returns once this PE's buffers are its own again.

#ifndef TILEWIRE_RUNTIME_SHMEM_TREES_H
#define TILEWIRE_RUNTIME_SHMEM_TREES_H

#include "runtime/shmem/group.h"

#include <span>

namespace tilewire::shmem {

// Combines each element of `total` with that of `operand`.
using Combine = void (*)(void *__restrict total, const void *__restrict operand, size_t bytes);

// Every member's `dest` must be free by now. The root's is not written.
void spread(const Group &group, void *dest, const void *source, size_t bytes, int root);

// The same holds for `dest`, which gets each member's `sizes[rank]` bytes in turn.
void concatenate(const Group &group, void *dest, const void *source, std::span<const size_t> sizes);

// `dest` may be `source`.
void reduceOverNetwork(const Group &group, void *dest, const void *source, size_t bytes,
                       Combine step);

} // namespace tilewire::shmem

#endif // TILEWIRE_RUNTIME_SHMEM_TREES_H
