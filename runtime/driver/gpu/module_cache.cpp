#include "runtime/driver/gpu/module_cache.h"

namespace tilewire::gpu {

ModuleCache::~ModuleCache() {
  for (const auto &[key, copies] : modules) {
    for (Module module : copies)
      driver.unload(module);
  }
}

Module ModuleCache::get(const Gpu &gpu, int slot, const std::string &key,
                        const std::string &image) {
  const std::scoped_lock lock(mutex);
  std::vector<Module> &copies = modules[key];
  while (copies.size() < count) {
    Module module = nullptr;
    gpu.enterWhole();
    const int status = driver.load(&module, image.c_str());
    gpu.enter();
    driver.check(status, "load a kernel");
    copies.push_back(module);
  }
  return copies[slot];
}

} // namespace tilewire::gpu
