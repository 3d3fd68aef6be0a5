// How a thread spends the time between two polls of memory.

#ifndef TILEWIRE_RUNTIME_BASE_BACKOFF_H
#define TILEWIRE_RUNTIME_BASE_BACKOFF_H

#include <cstdint>

namespace tilewire {

uint64_t monotonicNanoseconds();

// The number of cores on which the calling thread may run.
int usableCores();
inline constexpr uint64_t kMicrosecond = 1'000, kMillisecond = 1'000'000, kSecond = 1'000'000'000;

// Tells the core that it is in a spin loop.
inline void relaxCore() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield" ::: "memory");
#elif defined(__riscv)
  // Zihintpause's `pause`, which is an empty fence on a core without that extension.
  asm volatile(".4byte 0x0100000f" ::: "memory");
#endif
}

// Alternates a microsecond or two of spinning with an offer of the core to other threads. While
// those offers are taken, it does not spin.
class Backoff {
public:
  enum class Scope : uint8_t {
    // The object lives for one wait, and sleeps between polls once that wait is long.
    OneWait,
    // The object cannot tell where one wait ends and the next begins, so age means nothing.
    ManyWaits,
  };

  explicit Backoff(Scope scope = Scope::OneWait) : scope(scope) {}

  // Returns true about once a millisecond, when the caller should look for a reason to give up.
  // `polls` is how many polls the caller made since its last call.
  bool pause(uint64_t polls = 1) {
    spins += polls;
    if (spins < spinLimit()) {
      relaxCore();
      return false;
    }
    spins = 0;
    return giveUpCore();
  }

private:
  static uint64_t spinLimit();
  bool giveUpCore();

  Scope scope;
  uint64_t spins = 0;
  uint64_t start = 0;
  uint64_t lastCheck = 0;
};

} // namespace tilewire

#endif // TILEWIRE_RUNTIME_BASE_BACKOFF_H
