#include "runtime/pe/device.h"

#include "device/core/rma.h"
#include "device/core/wait.h"
#include "device/facades/native.h"
#include "runtime/pe/host_platform.h"
#include "runtime/pe/pe.h"

namespace tilewire {

const TilewireState &Device::state() const { return pe.state(); }

const std::shared_ptr<HeapMemory> &Device::memory() const { return pe.heap().memory(); }

void *Device::allocate(size_t bytes, size_t alignment) {
  return pe.heap().allocate(bytes, alignment);
}

void Device::free(void *address) { pe.heap().free(address); }

void Device::barrier(int team) { pe.teams().barrier(team); }

int Device::splitStrided(int parent, int start, int stride, int size) {
  return pe.teams().splitStrided(parent, start, stride, size);
}

void Device::destroyTeam(int team) { pe.teams().destroy(team); }

void Device::putOnStream(void *stream, void *dest, const void *source, size_t bytes, int peer) {
  const HostPlatform platform(state(), "put_on_stream");
  device::put(platform, dest, source, bytes, {peer});
  device::quiet(platform);
}

void Device::getOnStream(void *stream, void *dest, const void *source, size_t bytes, int peer) {
  device::get(HostPlatform(state(), "get_on_stream"), dest, source, bytes, {peer});
}

void Device::signalOnStream(void *stream, void *word, size_t bytes, uint64_t value, int op,
                            int peer) {
  const HostPlatform platform(state(), "signal_on_stream");
  checkWord(platform, word, bytes);
  withWord(word, bytes, false, [&]<class T>(T *typed) {
    device::signal(platform, typed, static_cast<T>(value), device::native::signalOp(platform, op),
                   {peer});
  });
}

void Device::waitOnStream(void *stream, const void *word, size_t bytes, bool isSigned, int compare,
                          uint64_t value) {
  const HostPlatform platform(state(), "wait_on_stream");
  checkWord(platform, word, bytes);
  withWord(word, bytes, isSigned, [&]<class T>(const T *typed) {
    device::waitUntil(platform, typed, device::native::compare(platform, compare),
                      static_cast<T>(value));
  });
}

void Device::await(const std::string &what, const std::function<bool()> &isOver) {
  // Each poll may do work for a long message, so the thread must not sleep as the wait ages.
  for (Backoff backoff(Backoff::Scope::ManyWaits); !isOver();) {
    if (backoff.pause())
      checkHostInterrupt();
  }
}

void Device::checkWord(const HostPlatform &platform, const void *word, size_t bytes) {
  const auto width = static_cast<int64_t>(bytes);
  device::check(platform, bytes == 4 || bytes == 8, device::Fault::InvalidWidth, width);
  device::check(platform, device::toInteger(word) % width == 0, device::Fault::Misaligned,
                device::toInteger(word), width);
}

} // namespace tilewire
