// A GPU's stream operations on a CPU, where the calling thread is the stream. So a program for GPUs
// can be checked as it is.

#include "python/bindings/runtime/host_streams.h"

#include "device/core/rma.h"
#include "device/core/wait.h"
#include "runtime/driver/checked/host.h"
#include "runtime/pe/current.h"
#include "runtime/pe/host_platform.h"

namespace nb = nanobind;

namespace tilewire::python {
namespace {

using Waits = nb::call_guard<nb::gil_scoped_release>;

template <class T = char>
T *toPointer(uintptr_t address) {
  return reinterpret_cast<T *>(address);
}

HostPlatform platformFor(const char *function) { return {requirePe(function).state(), function}; }

// A copy is over before the stream's next work, as a plain access is.
void reportCopy(const char *function, uintptr_t remote, uintptr_t local, size_t bytes, int pe,
                bool isPut) {
  if (!check::isEnabled || bytes == 0)
    return;
  const HostPlatform platform = platformFor(function);
  remote += device::offsetOf(platform, toPointer(remote), bytes, pe);
  check::hostAccess(platform.state(), function, local, bytes, {}, !isPut);
  check::hostAccess(platform.state(), function, remote, bytes, {}, isPut);
}

void put(uintptr_t /*stream*/, uintptr_t dest, uintptr_t source, size_t bytes, int pe) {
  const char *function = "put_on_stream";
  reportCopy(function, dest, source, bytes, pe, true);
  device::put(platformFor(function), toPointer(dest), toPointer(source), bytes, {pe});
  device::quiet(platformFor(function));
}

void get(uintptr_t /*stream*/, uintptr_t dest, uintptr_t source, size_t bytes, int pe) {
  const char *function = "get_on_stream";
  reportCopy(function, source, dest, bytes, pe, false);
  device::get(platformFor(function), toPointer(dest), toPointer(source), bytes, {pe});
}

template <class T>
void signalWord(T *word, T value, device::SignalOp op, int pe) {
  const char *function = "signal_on_stream";
  const HostPlatform platform = platformFor(function);
  if (!check::isEnabled)
    return device::signal(platform, word, value, op, {pe});
  device::checkAligned(platform, word);
  device::offsetOf(platform, word, sizeof(T), pe);
  const auto update = op == device::SignalOp::Set ? device::AtomicOp::Swap : device::AtomicOp::Add;
  check::hostSignal(platform.state(), function,
                    {word, value, 0, sizeof(T), static_cast<uint8_t>(update)}, pe);
}

void signal(uintptr_t /*stream*/, uintptr_t address, size_t bytes, uint64_t value, int op, int pe) {
  if (bytes == 4)
    signalWord<uint32_t>(toPointer<uint32_t>(address), value, device::SignalOp(op), pe);
  else
    signalWord(toPointer<uint64_t>(address), value, device::SignalOp(op), pe);
}

template <class T>
void waitForWord(uintptr_t address, device::Compare compare, uint64_t value) {
  const char *function = "wait_on_stream";
  const HostPlatform platform = platformFor(function);
  const T *word = toPointer<T>(address);
  device::checkAligned(platform, word);
  if (check::isEnabled)
    check::hostWait(platform.state(), function,
                    device::describeWait(word, compare, static_cast<T>(value), -1), sizeof(T));
  else
    device::waitUntil(platform, word, compare, static_cast<T>(value));
}

void wait(uintptr_t /*stream*/, uintptr_t address, size_t bytes, bool isSigned, int compare,
          uint64_t value) {
  const auto narrow = isSigned ? waitForWord<int32_t> : waitForWord<uint32_t>;
  const auto wide = isSigned ? waitForWord<int64_t> : waitForWord<uint64_t>;
  (bytes == 4 ? narrow : wide)(address, device::Compare(compare), value);
}

} // namespace

void bindHostStreams(nb::module_ &parent) {
  nb::module_ module = parent.def_submodule("host");
  module.def("put", put, Waits());
  module.def("get", get, Waits());
  module.def("signal", signal, Waits());
  module.def("wait", wait, Waits());
}

} // namespace tilewire::python
