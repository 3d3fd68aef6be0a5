#include "runtime/driver/gpu/wait_monitor.h"

#include "runtime/base/text.h"
#include "runtime/pe/host_platform.h"

#include <algorithm>

namespace tilewire::gpu {
namespace {

constexpr std::chrono::milliseconds kWatchInterval{20};

template <class T>
T peek(const T &word) {
  return __atomic_load_n(&word, __ATOMIC_RELAXED);
}

} // namespace

WaitMonitor::WaitMonitor(Pe &pe, const Gpu &gpu, LaunchGate &gate, int slot)
    : pe(pe), gpu(gpu), gate(gate), slot(slot), mailbox(gpu.driver),
      thread([this](const std::stop_token &ended) { watch(ended); }) {
  gate.join(slot, pe.myPe(), &*mailbox);
}

void WaitMonitor::watch(const std::stop_token &ended) {
  // A verdict is acted on one look later, since a peer may signal just before it leaves.
  std::string verdict;
  for (uint32_t last = 0; !ended.stop_requested(); std::this_thread::sleep_for(kWatchInterval)) {
    if (std::exchange(last, peek(mailbox->heartbeat)) == last) {
      verdict.clear();
    } else if (const std::scoped_lock lock(mutex); hasFailed()) {
      __atomic_store_n(&mailbox->stop, 1, __ATOMIC_RELAXED);
    } else if (const std::optional<int> loader = gate.blockedLoader()) {
      reason = concat("PE ", *loader,
                      " cannot load its next kernel while this one runs, as they share a process. "
                      "Launch that kernel once beforehand, or give each PE a process.");
      __atomic_store_n(&mailbox->stop, 1, __ATOMIC_RELAXED);
    } else if (copiesAreStalled()) {
      reason = "its DMA puts cannot run while its kernel fills every multiprocessor. Launch fewer "
               "programs, or use put_signal_nbi.";
      __atomic_store_n(&mailbox->stop, 1, __ATOMIC_RELAXED);
    } else if (!std::exchange(verdict, pe.watchdog().checkUntimedWait(peek(mailbox->awaited)))
                    .empty() &&
               !verdict.empty()) {
      reason = verdict;
      __atomic_store_n(&mailbox->stop, 1, __ATOMIC_RELAXED);
    }
  }
}

// The driver runs a copy within one GPU, and a signal that adds, as a kernel.
bool WaitMonitor::copiesAreStalled() {
  const uint64_t limit = std::min(pe.state().timeout / 2, 60 * kSecond);
  if (copyStream == nullptr || monotonicNanoseconds() - copiesQueuedAt < limit)
    return false;
  if (gpu.driver.queryStream(copyStream) != kNotReady)
    copyStream = nullptr;
  return copyStream != nullptr;
}

void WaitMonitor::watchCopies(Stream stream) {
  const std::scoped_lock lock(mutex);
  copyStream = stream;
  copiesQueuedAt = monotonicNanoseconds();
}

void WaitMonitor::stop(const std::string &why) {
  const std::scoped_lock lock(mutex);
  if (reason.empty() && !hasFailed())
    reason = why;
  __atomic_store_n(&mailbox->stop, 1, __ATOMIC_RELAXED);
}

void WaitMonitor::fail(const std::string &why) {
  stop(why);
  hostFailed = true;
}

bool WaitMonitor::hasFailed() const {
  return peek(mailbox->failure.kind) != device::GpuFailure::kNone || hostFailed;
}

std::string WaitMonitor::takeFailure() {
  const std::scoped_lock lock(mutex);
  const device::GpuFailure failure = std::exchange(mailbox->failure, {});
  std::string text = failure.kind != device::GpuFailure::kNone ? describe(failure) : reason;
  reason.clear();
  hostFailed = false;
  mailbox->stop = 0;
  return text;
}

std::string WaitMonitor::describe(const device::GpuFailure &failure) const {
  const std::string function = readText(failure.function);
  if (failure.kind != device::GpuFailure::kWait) {
    const auto fault = static_cast<device::Fault>(failure.kind - device::GpuFailure::kFirstFault);
    return describeFault(function.c_str(), fault, static_cast<long long>(failure.first),
                         static_cast<long long>(failure.second));
  }
  const TilewireWait wait{.address = failure.address,
                          .wanted = failure.first,
                          .seen = failure.second,
                          .since = 0,
                          .sender = failure.sender,
                          .compare = failure.compare,
                          .is_signed = failure.isSigned};
  return function + ": " + pe.watchdog().describe(wait) + ", but " +
         (reason.empty() ? pe.watchdog().timedOut() : reason);
}

// A byte at a time, since nothing need be mapped after the text.
std::string WaitMonitor::readText(const char *onGpu) const {
  std::string text;
  for (char next = '\0'; gpu.copyNow(&next, onGpu + text.size(), 1), next != '\0';)
    text.push_back(next);
  return text;
}

} // namespace tilewire::gpu
