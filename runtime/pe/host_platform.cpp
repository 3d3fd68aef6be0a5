#include "runtime/pe/host_platform.h"

#include <array>
#include <atomic>
#include <cstdio>
#include <string>

#include "runtime/base/error.h"

namespace tilewire {
namespace {

std::atomic<void (*)()> interruptCheck = nullptr;

} // namespace

void setHostInterruptCheck(void (*check)()) { interruptCheck = check; }

void checkHostInterrupt() {
  if (const auto check = interruptCheck.load())
    check();
}

std::string describeFault(const char *function, device::Fault fault, long long a, long long b) {
  std::array<char, 512> message{};
  std::snprintf(message.data(), message.size(), formatOf(fault), function, a, b);
  return message.data();
}

void HostPlatform::fail(device::Fault fault, long long a, long long b) const {
  throw Error(Error::Invalid, describeFault(function, fault, a, b));
}

void HostPlatform::failBecause(const char *reason) const { throw Error(function, ": ", reason); }

// Fails one poll after the verdict, since a peer may signal just before it leaves.
void HostPlatform::Waiter::check(TilewireWait &wait) {
  if (verdict != nullptr)
    throw Error(function, ": ", verdict);
  checkHostInterrupt();
  verdict = state.check_wait(&state, &wait);
}

} // namespace tilewire
