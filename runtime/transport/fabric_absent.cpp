#include "runtime/transport/fabric.h"

#include <stdexcept>

namespace tilewire {

std::string describeFabric(const FabricWish &) {
  throw std::runtime_error("this runtime was built without libfabric's headers");
}

std::unique_ptr<Fabric> openFabric(const FabricWish &wish) {
  describeFabric(wish);
  return nullptr;
}

} // namespace tilewire
