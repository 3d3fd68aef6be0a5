#include "runtime/driver/cpu/active_launch.h"

#include "runtime/base/backoff.h"
#include "runtime/driver/cpu/job_hooks.h"

#include <array>
#include <cinttypes>
#include <cstdio>
#include <exception>

namespace tilewire {

// Python's check takes the interpreter lock, which another thread can hold for milliseconds.
constexpr uint64_t kInterruptInterval = 50'000'000;

TilewireProgram ActiveLaunch::programAt(uint64_t position, void *arena) const {
  const auto [x, y, z] = request.grid;
  TilewireProgram program{.id = {}, .count = {x, y, z}, .arena = arena, .state = state};
  if (position >= static_cast<uint64_t>(x)) {
    const uint64_t row = position / x;
    position %= x;
    program.id[1] = static_cast<int32_t>(row % y);
    program.id[2] = static_cast<int32_t>(row / y);
  }
  program.id[0] = static_cast<int32_t>(position);
  return program;
}

void ActiveLaunch::fail(TilewireLaunchStatus status, const TilewireProgram *program,
                        std::string_view reason) noexcept {
  TilewireLaunchStatus expected = TILEWIRE_LAUNCH_OK;
  if (!outcome.compare_exchange_strong(expected, status))
    return;
  try {
    message = reason.substr(0, reason.find_last_not_of('\n') + 1);
    message += "\n  in kernel `";
    message += kernelName();
    message += '`';
    if (program != nullptr)
      message += ", program (" + std::to_string(program->id[0]) + ", " +
                 std::to_string(program->id[1]) + ", " + std::to_string(program->id[2]) + ")";
  } catch (const std::exception &) {
    // The status alone still reports the failure.
    return;
  }
}

void ActiveLaunch::failForLackOfArena() noexcept {
  std::array<char, 128> reason{};
  std::snprintf(reason.data(), reason.size(),
                "cannot allocate %" PRIu64 " bytes for a program's tensors. Use smaller blocks.",
                request.kernel->arena_bytes);
  fail(TILEWIRE_LAUNCH_OUT_OF_RESOURCES, nullptr, reason.data());
}

void ActiveLaunch::checkWhileWaiting(const TilewireProgram *waiter,
                                     bool isLaunchingThread) noexcept {
  try {
    if (const std::string reason = jobFailure(state); !reason.empty())
      fail(TILEWIRE_LAUNCH_JOB_FAILED, waiter, reason);
  } catch (const std::exception &error) {
    fail(TILEWIRE_LAUNCH_JOB_FAILED, waiter, error.what());
  }

  if (!isLaunchingThread)
    return;
  if (nextInterruptCheck == 0)
    nextInterruptCheck = monotonicNanoseconds() + kInterruptInterval;
  checkInterrupt(waiter);
}

void ActiveLaunch::checkInterrupt(const TilewireProgram *program) noexcept {
  const uint64_t now = monotonicNanoseconds();
  if (request.interrupted == nullptr || failed() || now < nextInterruptCheck)
    return;
  nextInterruptCheck = now + kInterruptInterval;
  if (request.interrupted())
    fail(TILEWIRE_LAUNCH_INTERRUPTED, program, "interrupted");
}

} // namespace tilewire
