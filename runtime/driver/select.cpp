#include "runtime/driver/select.h"

#include "runtime/driver/checked/checked_driver.h"
#include "runtime/driver/cuda/cuda_gpu.h"
#include "runtime/driver/gpu/gpu_pe.h"
#include "runtime/driver/hip/hip_gpu.h"

#include <algorithm>
#include <charconv>

namespace tilewire {
namespace {

const CpuDriver &chooseHostDriver() noexcept {
  static constexpr CpuDriver kPlain;
  static constexpr check::CheckedDriver kChecked;
  const char *check = env::kCheck.text();
  return check != nullptr && std::string_view(check) == "1" ? kChecked : kPlain;
}

struct GpuDriver {
  std::string_view name;
  const gpu::Driver &(*library)();
  std::shared_ptr<gpu::Gpu> (*open)(int ordinal);
};

constexpr std::array<GpuDriver, 2> kGpuDrivers{{
    {"cuda", gpu::cudaDriver, gpu::openCuda},
    {"hip", gpu::hipDriver, gpu::openHip},
}};

// The driver is null for the CPU.
std::pair<const GpuDriver *, std::optional<int>> parseDevice(std::string_view text) {
  if (text == "cpu")
    return {};
  const size_t colon = text.find(':');
  const auto *driver = std::ranges::find(kGpuDrivers, text.substr(0, colon), &GpuDriver::name);
  if (driver != kGpuDrivers.end()) {
    if (colon == std::string_view::npos)
      return {driver, std::nullopt};
    int ordinal = 0;
    const auto [stop, error] = std::from_chars(text.begin() + colon + 1, text.end(), ordinal);
    if (error == std::errc() && stop == text.end() && ordinal >= 0)
      return {driver, ordinal};
  }
  throw Error(Error::Invalid, "the device must be cpu, cuda, hip, cuda:N or hip:N, not '", text,
              "'");
}

} // namespace

const CpuDriver &hostDriver = chooseHostDriver();

Pe &initialize(size_t heapBytes) {
  // Only one thread may join the environment's job.
  static std::mutex joining;
  const std::scoped_lock lock(joining);
  if (Pe *pe = currentPe())
    return *pe;
  return initialize(identityFromEnvironment(), Settings::fromEnvironment(heapBytes));
}

Pe &initialize(const Identity &identity, const Settings &settings) {
  return joinJob(identity, settings, [](Pe &pe) { hostDriver.attach(pe); });
}

bool isGpu(std::string_view device) { return parseDevice(device).first != nullptr; }

int countGpus(std::string_view device) {
  const GpuDriver *driver = parseDevice(device).first;
  return driver != nullptr ? driver->library().devices : 0;
}

void attachDevice(Pe &pe, std::string_view device, size_t heapBytes) {
  const auto chosen = parseDevice(device);
  if (chosen.first == nullptr || pe.gpu)
    return;
  const auto open = [&] {
    const int count = countGpus(device);
    const int ordinal = chosen.second.value_or(pe.bootstrap().pe() % count);
    if (ordinal >= count)
      throw Error(Error::Invalid, "there is no GPU ", ordinal, ": the driver sees ", count);
    return chosen.first->open(ordinal);
  };
  pe.gpu = std::make_shared<gpu::GpuPe>(
      pe, open, heapBytes != 0 ? heapBytes : Settings::fromEnvironment().heapBytes);
}

} // namespace tilewire
