// An object in host memory that kernels can load and store.

#ifndef TILEWIRE_RUNTIME_DRIVER_GPU_PINNED_H
#define TILEWIRE_RUNTIME_DRIVER_GPU_PINNED_H

#include "runtime/driver/gpu/driver.h"

#include <memory>

namespace tilewire::gpu {

// The memory is ours and not the driver's, so a thread may poll it while the process exits.
template <class T>
class Pinned {
public:
  explicit Pinned(const Driver &driver) : driver(driver), pages(std::make_unique<Pages>()) {
    driver.check(driver.pin(pages.get(), sizeof(Pages), kPortableAndMapped), "pin host memory");
    if (const int status = driver.pinnedAddress(&address, pages.get(), 0)) {
      driver.unpin(pages.get());
      driver.check(status, "map host memory on the GPU");
    }
  }
  ~Pinned() { driver.unpin(pages.get()); }

  T &operator*() const { return pages->value; }
  T *operator->() const { return &pages->value; }
  [[nodiscard]] T *onGpu() const { return static_cast<T *>(address); }

private:
  // No page may be pinned twice, whatever its size.
  struct alignas(65536) Pages {
    T value{};
  };

  const Driver &driver;
  std::unique_ptr<Pages> pages;
  void *address = nullptr;
};

} // namespace tilewire::gpu

#endif // TILEWIRE_RUNTIME_DRIVER_GPU_PINNED_H
