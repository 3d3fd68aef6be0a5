#include "runtime/pe/kernel_thread.h"

#include "runtime/base/backoff.h"

#include <array>
#include <atomic>
#include <utility>

namespace tilewire {
namespace {

// Time is cut into periods, and a thread that polls is counted once in each.
constexpr uint64_t kPeriod = 100'000'000;
constexpr int kCountBits = 20;

thread_local const std::atomic<bool> *endedProgram = nullptr;
std::atomic<uint64_t> threads{0};
// There is a tally for even periods and one for odd ones. Each holds its latest period's number in
// the high bits, and that period's count of polling threads in the low bits.
std::array<std::atomic<uint64_t>, 2> tallies{};

uint64_t currentPeriod() { return 1 + (monotonicNanoseconds() / kPeriod); }

uint64_t countIn(uint64_t tally, uint64_t period) {
  return tally >> kCountBits == period ? tally - (period << kCountBits) : 0;
}

} // namespace

KernelThread::KernelThread(const std::atomic<bool> &hasEndedProgram) {
  ++threads;
  endedProgram = &hasEndedProgram;
}

KernelThread::~KernelThread() {
  --threads;
  endedProgram = nullptr;
}

bool KernelThread::launchHasEndedProgram() {
  return endedProgram != nullptr && endedProgram->load(std::memory_order_acquire);
}

void KernelThread::notePolling() {
  const uint64_t period = currentPeriod();
  if (std::exchange(notedPeriod, period) == period)
    return;
  std::atomic<uint64_t> &tally = tallies[period % 2];
  uint64_t seen = tally;
  while (!tally.compare_exchange_weak(seen, (period << kCountBits) + countIn(seen, period) + 1)) {
  }
}

bool KernelThread::allArePolling() {
  const uint64_t now = currentPeriod();
  return countIn(tallies[now % 2], now) >= threads ||
         countIn(tallies[(now - 1) % 2], now - 1) >= threads;
}

} // namespace tilewire
