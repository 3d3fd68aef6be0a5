// The platform of a kernel on a CPU, which reaches its PE through the running program.

#ifndef TILEWIRE_DEVICE_PLATFORM_CPU_H
#define TILEWIRE_DEVICE_PLATFORM_CPU_H

#include "abi/kernel_abi.h"
#include "device/platform/cpu_memory.h"

// A module that was given a state block here acts for that PE, whichever thread runs it. Linking
// into a kernel makes this private and so empty, and the test of it folds away.
extern "C" TilewireState globalGpuStates;

namespace tilewire::device {

template <class NetworkType>
class Platform : public CpuMemory {
public:
  using Network = NetworkType;

  // `function` names the call in errors.
  TILEWIRE_INLINE explicit Platform(const char *function)
      : function(function), program(tilewire_current_program()),
        block(globalGpuStates.n_pes != 0 ? &globalGpuStates : program->state) {
    if (block == nullptr) [[unlikely]]
      fail(Fault::NotInitialised, 0, 0);
  }

  static TILEWIRE_INLINE bool isInJob() {
    return globalGpuStates.n_pes != 0 || tilewire_current_program()->state != nullptr;
  }

  [[nodiscard]] TILEWIRE_INLINE const TilewireState &state() const { return *block; }

  [[nodiscard]] TILEWIRE_INLINE uint64_t programs() const {
    return static_cast<uint64_t>(program->count[0]) * program->count[1] * program->count[2];
  }

  [[noreturn]] TILEWIRE_INLINE void fail(Fault fault, long long a, long long b) const {
    tilewire_program_fail(formatOf(fault), function, a, b);
  }

  [[noreturn]] TILEWIRE_INLINE void failBecause(const char *reason) const {
    tilewire_program_fail("%s: %s", function, reason);
  }

  // The only user of tilewire_program_yield, whose mention puts a kernel on fibers.
  class Waiter {
  public:
    TILEWIRE_INLINE explicit Waiter(const Platform &platform)
        : function(platform.function), state(platform.state()) {}
    TILEWIRE_INLINE ~Waiter() { noteProgress(state); }

    // Fails one poll after the verdict, since a peer may signal just before it leaves.
    TILEWIRE_INLINE void pause(TilewireWait &wait) {
      if (verdict != nullptr) [[unlikely]]
        tilewire_program_fail("%s: %s", function, verdict);
      tilewire_program_yield();
      if constexpr (Network::kPresent)
        Network::poll(state);
      if (++polls % kPollsPerCheck == 0)
        verdict = state.check_wait(&state, &wait);
    }

  private:
    static constexpr uint32_t kPollsPerCheck = 32;

    const char *function;
    const TilewireState &state;
    const char *verdict = nullptr;
    uint32_t polls = 0;
  };

private:
  const char *function;
  const TilewireProgram *program;
  const TilewireState *block;
};

} // namespace tilewire::device

#endif // TILEWIRE_DEVICE_PLATFORM_CPU_H
