// Collectives that move data. On one machine, each PE fetches what it needs between two barriers:
// the first says that the sources are ready, and the second that they may change. So a PE's `dest`
// is written only during its own call.

#include "device/core/rma.h"
#include "runtime/shmem/strided.h"
#include "runtime/shmem/trees.h"

using namespace tilewire;
using namespace tilewire::shmem;
using device::advance;
using device::Completion;

namespace {

enum class RootDest : uint8_t { Written, Untouched };

[[gnu::noinline]] int broadcast(const Group &group, void *dest, const void *source, size_t count,
                                size_t width, int root, RootDest rootDest) {
  return group.run([&] {
    if (root < 0 || root >= group.size())
      fatal("%s: the root %d is out of range among %d PEs", group.call.name, root, group.size());
    const size_t bytes = device::bytesOf(group.call, count, width);
    group.barrier();
    if (group.rank() == root ? rootDest == RootDest::Written && dest != source
                             : !group.hasNetwork())
      device::get(group.call, dest, source, bytes, {group.pe(root)});
    if (group.hasNetwork())
      spread(group, dest, source, bytes, root);
    else
      group.barrier();
  });
}

[[gnu::noinline]] int collect(const Group &group, void *dest, const void *source, size_t count,
                              size_t width) {
  return group.run([&] {
    const std::vector<size_t> sizes = group.gather(device::bytesOf(group.call, count, width));
    if (group.hasNetwork())
      return concatenate(group, dest, source, sizes);
    for (int member = 0; const size_t bytes : sizes) {
      device::get(group.call, dest, source, bytes, {group.pe(member++)});
      dest = advance(dest, static_cast<int64_t>(bytes));
    }
    group.barrier();
  });
}

// Fetches block `block` of each member's source into that member's block of `dest`.
[[gnu::noinline]] int exchange(const Group &group, void *dest, const void *source, int block,
                               const Strides &strides) {
  return group.run([&] {
    const auto bytes =
        static_cast<int64_t>(device::bytesOf(group.call, strides.count, strides.width));
    group.barrier();
    for (int step = 0; step < group.size(); ++step) {
      // Each PE starts with itself, so that they do not all read from one at once.
      const int member = (group.rank() + step) % group.size();
      startGetStrided(group.call, advance(dest, member * bytes * strides.dest),
                      advance(source, block * bytes * strides.source), strides, group.pe(member));
    }
    group.barrier();
  });
}

[[gnu::noinline]] int collectFixed(const Group &group, void *dest, const void *source, size_t count,
                                   size_t width) {
  if (!group.hasNetwork())
    return exchange(group, dest, source, 0, {1, 1, count, width});
  return group.run([&] {
    const std::vector<size_t> sizes(group.size(), device::bytesOf(group.call, count, width));
    group.barrier();
    concatenate(group, dest, source, sizes);
  });
}

} // namespace

// clang-format off
// `DEFINE(T, name, expression, parameters...)` defines one function whose expression sees `group`.
#define COLLECTIVES(DEFINE, T, N, S, width, rootDest)                                              \
  DEFINE(T, N##_broadcast##S, broadcast(group, dest, source, nelems, width, root, rootDest),       \
         size_t nelems, int root)                                                                  \
  DEFINE(T, N##_collect##S, collect(group, dest, source, nelems, width), size_t nelems)            \
  DEFINE(T, N##_fcollect##S, collectFixed(group, dest, source, nelems, width), size_t nelems)      \
  DEFINE(T, N##_alltoall##S, exchange(group, dest, source, group.rank(), {1, 1, nelems, width}),   \
         size_t nelems)                                                                            \
  DEFINE(T, N##_alltoalls##S,                                                                      \
         exchange(group, dest, source, group.rank(), {dst, sst, nelems, width}),                   \
         ptrdiff_t dst, ptrdiff_t sst, size_t nelems)
#define ON_TEAM(T, name, expression, ...)                                                          \
  SHMEM_DEFINE(int, name, shmem_team_t team, T *dest, const T *source, __VA_ARGS__) {              \
    const Group group(SHMEM_NAME, team);                                                           \
    return expression;                                                                             \
  }
#define ON_SET(T, name, expression, ...)                                                           \
  SHMEM_DEFINE(void, name, T *dest, const T *source, __VA_ARGS__, int start, int logStride,        \
               int size, long *pSync) {                                                            \
    const Group group(SHMEM_NAME, start, logStride, size, pSync);                                  \
    expression;                                                                                    \
  }
#define TYPED(T, N, S) COLLECTIVES(ON_TEAM, T, N, S, sizeof(T), RootDest::Written)

TILEWIRE_SHMEM_EACH(TILEWIRE_SHMEM_RMA, TYPED, )
COLLECTIVES(ON_TEAM, void, , mem, 1, RootDest::Written)
COLLECTIVES(ON_SET, void, , 32, 4, RootDest::Untouched)
COLLECTIVES(ON_SET, void, , 64, 8, RootDest::Untouched)
// clang-format on
