#include "runtime/driver/gpu/gpu.h"

#include <array>
#include <map>
#include <mutex>

namespace tilewire::gpu {

Gpu::Gpu(const Driver &driver, int ordinal) : driver(driver), ordinal(ordinal) {
  memory.location.ordinal = ordinal;
}

Stream Gpu::newStream() const {
  Stream created = nullptr;
  driver.check(driver.createStream(&created, kNonBlocking), "create a stream");
  return created;
}

// One for each GPU, since streams beyond the hardware's queues would wait for each other.
Stream Gpu::serviceStream() const {
  static std::mutex mutex;
  static std::map<std::pair<Vendor, int>, Stream> streams;
  const std::scoped_lock lock(mutex);
  Stream &service = streams[{driver.vendor, ordinal}];
  if (service == nullptr)
    service = newStream();
  return service;
}

void Gpu::copyNow(void *dest, const void *source, size_t bytes) const {
  enterWhole();
  copy(dest, source, bytes, serviceStream());
  driver.check(driver.synchronizeStream(serviceStream()), "copy to or from the GPU");
  enter();
}

void Gpu::zeroNow(void *dest, size_t bytes) const {
  enterWhole();
  driver.check(driver.fill(dest, 0, bytes, serviceStream()), "clear GPU memory");
  driver.check(driver.synchronizeStream(serviceStream()), "clear GPU memory");
  enter();
}

std::string Gpu::busId() const {
  std::array<char, 32> text{};
  driver.check(driver.busId(text.data(), text.size(), ordinal), "identify the GPU");
  return text.data();
}

} // namespace tilewire::gpu
