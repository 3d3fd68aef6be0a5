#include "runtime/pe/host_platform.h"

#include <array>
#include <atomic>
#include <cstdio>
#include <stdexcept>
#include <string>

namespace tilewire {
namespace {

std::atomic<void (*)()> interruptCheck = nullptr;

} // namespace

void setHostInterruptCheck(void (*check)()) { interruptCheck = check; }

void checkHostInterrupt() {
  if (const auto check = interruptCheck.load())
    check();
}

void HostPlatform::fail(device::Fault fault, long long a, long long b) const {
  std::array<char, 256> message{};
  std::snprintf(message.data(), message.size(), formatOf(fault), function, a, b);
  throw std::invalid_argument(message.data());
}

void HostPlatform::failBecause(const char *reason) const {
  throw std::runtime_error(std::string(function) + ": " + reason);
}

// Fails one poll after the verdict, since a peer may signal just before it leaves.
void HostPlatform::Waiter::check(TilewireWait &wait) {
  if (verdict != nullptr)
    throw std::runtime_error(std::string(function) + ": " + verdict);
  checkHostInterrupt();
  verdict = state.check_wait(&state, &wait);
}

} // namespace tilewire
