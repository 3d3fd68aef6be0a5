// Reductions. On one machine, each PE combines one slice of the array, in the order of the PEs, and
// sends the result to all. So every PE gets the same bits, and `dest` may be `source`.

#include "device/core/rma.h"
#include "runtime/shmem/trees.h"

#include <algorithm>
#include <array>
#include <cstddef>

using namespace tilewire;
using namespace tilewire::shmem;
using device::advance;

namespace {

enum class Reduction : uint8_t { And, Or, Xor, Max, Min, Sum, Product };
using enum Reduction;

template <Reduction R, class T>
T apply(T a, T b) {
  if constexpr (R == And)
    return a & b;
  else if constexpr (R == Or)
    return a | b;
  else if constexpr (R == Xor)
    return a ^ b;
  else if constexpr (R == Max)
    return a < b ? b : a;
  else if constexpr (R == Min)
    return b < a ? b : a;
  else if constexpr (std::is_integral_v<T>)
    // Unsigned, so that overflow wraps.
    return static_cast<T>(R == Sum ? static_cast<uint64_t>(a) + static_cast<uint64_t>(b)
                                   : static_cast<uint64_t>(a) * static_cast<uint64_t>(b));
  else
    return R == Sum ? a + b : a * b;
}

template <Reduction R, class T>
void combine(void *__restrict total, const void *__restrict operand, size_t bytes) {
  auto *totals = static_cast<T *>(total);
  const auto *operands = static_cast<const T *>(operand);
  for (size_t index = 0; index < bytes / sizeof(T); ++index)
    totals[index] = apply<R>(totals[index], operands[index]);
}

// Slices are whole cache lines, and so whole elements.
constexpr size_t kLine = 64;
// A block stays in the first-level cache while the PEs' operands stream through.
struct alignas(kLine) Block : std::array<std::byte, 8192> {};

void reduceBlock(const Group &group, void *dest, const void *source, size_t bytes, Combine step) {
  Block total;
  device::get(group.call, total.data(), source, bytes, {group.pe(0)});
  for (int member = 1; member < group.size(); ++member)
    step(total.data(), device::remotePointer(group.call, source, group.pe(member)), bytes);
  for (int member = 0; member < group.size(); ++member)
    device::put(group.call, dest, total.data(), bytes, {group.pe(member)});
}

[[gnu::noinline]] int reduce(const Group &group, void *dest, const void *source, size_t count,
                             size_t width, Combine step) {
  return group.run([&] {
    const size_t bytes = device::bytesOf(group.call, count, width);
    if (group.hasNetwork())
      return reduceOverNetwork(group, dest, source, bytes, step);
    const size_t slice = ((bytes / kLine / group.size()) + 1) * kLine;
    const size_t end = std::min(bytes, slice * (group.rank() + 1));
    group.barrier();
    for (size_t offset = slice * group.rank(); offset < end; offset += sizeof(Block))
      reduceBlock(group, advance(dest, static_cast<int64_t>(offset)),
                  advance(source, static_cast<int64_t>(offset)),
                  std::min(sizeof(Block), end - offset), step);
    group.barrier();
  });
}

} // namespace

// clang-format off
#define ON_TEAM(T, name, R)                                                                        \
  SHMEM_DEFINE(int, name##_reduce, shmem_team_t team, T *dest, const T *source, size_t count) {    \
    return reduce(Group(SHMEM_NAME, team), dest, source, count, sizeof(T), combine<R, T>);         \
  }
#define ON_SET(T, name, R)                                                                         \
  SHMEM_DEFINE(void, name##_to_all, T *dest, const T *source, int count, int start, int logStride, \
               int size, T *pWrk, long *pSync) {                                                   \
    reduce(Group(SHMEM_NAME, start, logStride, size, pSync), dest, source, count, sizeof(T),       \
           combine<R, T>);                                                                         \
  }
#define BITWISE(T, N, DEFINE) DEFINE(T, N##_and, And) DEFINE(T, N##_or, Or) DEFINE(T, N##_xor, Xor)
#define ORDERED(T, N, DEFINE) DEFINE(T, N##_max, Max) DEFINE(T, N##_min, Min)
#define ARITHMETIC(T, N, DEFINE) DEFINE(T, N##_sum, Sum) DEFINE(T, N##_prod, Product)

TILEWIRE_SHMEM_EACH(TILEWIRE_SHMEM_BITWISE_REDUCE, BITWISE, ON_TEAM)
TILEWIRE_SHMEM_EACH(TILEWIRE_SHMEM_RMA, ORDERED, ON_TEAM)
TILEWIRE_SHMEM_EACH(TILEWIRE_SHMEM_ARITHMETIC_REDUCE, ARITHMETIC, ON_TEAM)
TILEWIRE_SHMEM_EACH(TILEWIRE_SHMEM_BITWISE_TO_ALL, BITWISE, ON_SET)
TILEWIRE_SHMEM_EACH(TILEWIRE_SHMEM_ORDERED_TO_ALL, ORDERED, ON_SET)
TILEWIRE_SHMEM_EACH(TILEWIRE_SHMEM_ARITHMETIC_TO_ALL, ARITHMETIC, ON_SET)
// clang-format on
