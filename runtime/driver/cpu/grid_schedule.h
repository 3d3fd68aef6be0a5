#ifndef TILEWIRE_RUNTIME_DRIVER_CPU_GRID_SCHEDULE_H
#define TILEWIRE_RUNTIME_DRIVER_CPU_GRID_SCHEDULE_H

#include <atomic>
#include <cstdint>
#include <vector>

namespace tilewire {

// Programs by their position in grid order, in which axis 0 varies fastest.
struct ProgramRange {
  uint64_t begin = 0;
  uint64_t end = 0;

  [[nodiscard]] uint64_t size() const { return end - begin; }
};

// Gives each thread the same contiguous share on every launch, so that it finds its data in its own
// cache. A thread works through its share from the front, then steals from the back of the others.
class GridSchedule {
public:
  // No thread may call `take` meanwhile.
  void reset(ProgramRange programs, int threads);

  // The next programs for thread `member`, or none when all are taken. `victim` starts at 0 and
  // remembers how many shares this thread has found empty.
  ProgramRange take(int member, int &victim);

private:
  // The units not yet taken: the first in the low half of the word, and the end in the high half.
  // Two cache lines, because prefetchers fetch them in pairs.
  struct alignas(128) Share {
    std::atomic<uint64_t> units{0};
  };

  std::vector<Share> shares;
  int shareCount = 0;
  ProgramRange all;
  // A unit is 2^unitShift programs, so that any grid's units can be counted in 32 bits.
  int unitShift = 0;
};

} // namespace tilewire

#endif // TILEWIRE_RUNTIME_DRIVER_CPU_GRID_SCHEDULE_H
