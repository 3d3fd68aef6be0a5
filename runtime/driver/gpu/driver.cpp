#include "runtime/driver/gpu/driver.h"

#include "runtime/base/error.h"
#include "runtime/driver/gpu/trap_record.h"

#include <dlfcn.h>

namespace tilewire::gpu {

const char *nameOf(Vendor vendor) { return vendor == Vendor::Cuda ? "cuda" : "hip"; }

Driver::Driver(Vendor vendor, std::initializer_list<const char *> libraries) : vendor(vendor) {
  // PyTorch brings its own HIP, and a process must not have two.
  for (const int flags : {RTLD_NOW | RTLD_NOLOAD, RTLD_NOW}) {
    for (const char *name : libraries)
      library = library != nullptr ? library : dlopen(name, flags);
  }
  if (library == nullptr)
    throw Error("device ", nameOf(vendor), " needs the GPU's driver (", *libraries.begin(),
                "), which was not found. Install it, or use device cpu.");
#define TILEWIRE_FIND(name, cuda, hip, ...)                                                        \
  name = reinterpret_cast<decltype(name)>(require(vendor == Vendor::Cuda ? #cuda : #hip));
  TILEWIRE_DRIVER_CALLS(TILEWIRE_FIND)
#undef TILEWIRE_FIND
  check(init(0), "start the GPU's driver");
  check(countDevices(&devices), "count the GPUs");
  if (devices == 0)
    throw Error("the ", nameOf(vendor), " driver sees no GPU");
}

void Driver::check(int status, const std::string &action) const {
  if (status == 0)
    return;
  const char *text = nullptr;
  errorText(status, &text);
  const std::string trap = explainTrap();
  throw Error("cannot ", action, ": ", text != nullptr ? text : "unknown error", " (",
              nameOf(vendor), " error ", status, ")", trap.empty() ? "" : "\n  " + trap);
}

void *Driver::symbol(const char *name) const { return dlsym(library, name); }

void *Driver::require(const char *name) const {
  if (void *address = symbol(name))
    return address;
  throw Error("the GPU's driver is too old: it has no ", name);
}

} // namespace tilewire::gpu
