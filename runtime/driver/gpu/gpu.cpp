#include "runtime/driver/gpu/gpu.h"

#include <array>
#include <charconv>
#include <map>
#include <mutex>
#include <stdexcept>

namespace tilewire::gpu {

std::optional<DeviceName> parseDevice(std::string_view text) {
  if (text == "cpu")
    return std::nullopt;
  const size_t colon = text.find(':');
  for (const Vendor vendor : {Vendor::Cuda, Vendor::Hip}) {
    if (text.substr(0, colon) != nameOf(vendor))
      continue;
    if (colon == std::string_view::npos)
      return DeviceName{vendor, std::nullopt};
    int ordinal = 0;
    const char *end = text.data() + text.size();
    const auto [stop, error] = std::from_chars(text.data() + colon + 1, end, ordinal);
    if (error == std::errc() && stop == end && ordinal >= 0)
      return DeviceName{vendor, ordinal};
  }
  throw std::invalid_argument("the device must be cpu, cuda, hip, cuda:N or hip:N, not '" +
                              std::string(text) + "'");
}

std::shared_ptr<Gpu> openGpu(const DeviceName &name, int pe) {
  const bool isCuda = name.vendor == Vendor::Cuda;
  const int devices = (isCuda ? cudaDriver() : hipDriver()).devices;
  const int ordinal = name.ordinal.value_or(pe % devices);
  if (ordinal >= devices)
    throw std::invalid_argument("there is no GPU " + std::to_string(ordinal) +
                                ": the driver sees " + std::to_string(devices));
  return isCuda ? openCuda(ordinal) : openHip(ordinal);
}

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
