#ifndef TILEWIRE_RUNTIME_DRIVER_CPU_CENSUS_H
#define TILEWIRE_RUNTIME_DRIVER_CPU_CENSUS_H

#include <cstdint>

namespace tilewire {

// Counts one thread among those of the process that are running fibers. Time is cut into periods,
// and a thread that polls says so once in each.
class CensusEntry {
public:
  CensusEntry();
  CensusEntry(const CensusEntry &) = delete;
  CensusEntry &operator=(const CensusEntry &) = delete;
  ~CensusEntry();

  void notePolling();

  // Whether every counted thread has polled in this period, or did in the one before.
  static bool allArePolling();

private:
  uint64_t notedPeriod = 0;
};

} // namespace tilewire

#endif // TILEWIRE_RUNTIME_DRIVER_CPU_CENSUS_H
