#include "runtime/driver/cpu/census.h"

#include "runtime/base/backoff.h"

#include <array>
#include <atomic>
#include <utility>

namespace tilewire {
namespace {

constexpr uint64_t kPeriod = 100'000'000;
constexpr int kCountBits = 20;

std::atomic<uint64_t> threads{0};
// For even and for odd periods: the latest one's number, above its count of polling threads.
std::array<std::atomic<uint64_t>, 2> tallies{};

uint64_t currentPeriod() { return 1 + (monotonicNanoseconds() / kPeriod); }

uint64_t countIn(uint64_t tally, uint64_t period) {
  return tally >> kCountBits == period ? tally - (period << kCountBits) : 0;
}

} // namespace

CensusEntry::CensusEntry() { ++threads; }

CensusEntry::~CensusEntry() { --threads; }

void CensusEntry::notePolling() {
  const uint64_t period = currentPeriod();
  if (std::exchange(notedPeriod, period) == period)
    return;
  std::atomic<uint64_t> &tally = tallies[period % 2];
  uint64_t seen = tally;
  while (!tally.compare_exchange_weak(seen, (period << kCountBits) + countIn(seen, period) + 1)) {
  }
}

bool CensusEntry::allArePolling() {
  const uint64_t now = currentPeriod();
  return countIn(tallies[now % 2], now) >= threads ||
         countIn(tallies[(now - 1) % 2], now - 1) >= threads;
}

} // namespace tilewire
