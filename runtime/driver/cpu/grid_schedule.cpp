#include "runtime/driver/cpu/grid_schedule.h"

#include <algorithm>
#include <bit>

namespace tilewire {
namespace {

// Each chunk is this fraction of what its share has left: large enough that a share takes few
// atomic operations, and small enough that costly programs at one end of it still spread out.
constexpr uint64_t kChunksPerRemainder = 8;

uint64_t pack(uint64_t front, uint64_t back) { return front | (back << 32); }

} // namespace

void GridSchedule::reset(ProgramRange programs, int threads) {
  const auto count = static_cast<uint64_t>(threads);
  if (shares.size() < count)
    shares = std::vector<Share>(count);
  shareCount = threads;
  all = programs;
  unitShift = std::max(0, static_cast<int>(std::bit_width(programs.size())) - 31);
  const uint64_t units = (programs.size() + (uint64_t{1} << unitShift) - 1) >> unitShift;
  uint64_t front = 0;
  for (uint64_t share = 0; share < count; ++share) {
    const uint64_t back = ((units * (share + 1)) + count - 1) / count;
    // Relaxed: starting the team publishes the schedule.
    shares[share].units.store(pack(front, back), std::memory_order_relaxed);
    front = back;
  }
}

ProgramRange GridSchedule::take(int member, int &victim) {
  for (; victim < shareCount; ++victim) {
    const int owner = member + victim - (member + victim < shareCount ? 0 : shareCount);
    std::atomic<uint64_t> &units = shares[owner].units;
    uint64_t seen = units.load(std::memory_order_relaxed);
    while (true) {
      const uint64_t front = seen & UINT32_MAX;
      const uint64_t back = seen >> 32;
      if (front == back)
        break;
      const uint64_t chunk = std::max<uint64_t>(1, (back - front) / kChunksPerRemainder);
      const uint64_t first = victim == 0 ? front : back - chunk;
      const uint64_t left = victim == 0 ? pack(front + chunk, back) : pack(front, first);
      if (units.compare_exchange_weak(seen, left, std::memory_order_relaxed))
        return {.begin = all.begin + (first << unitShift),
                .end = std::min(all.end, all.begin + ((first + chunk) << unitShift))};
    }
  }
  return {};
}

} // namespace tilewire
