#include "runtime/transport/direct_path.h"

#include <stdexcept>

namespace tilewire {

std::unique_ptr<DirectPath> openDirectPath(const FabricWish &) {
  throw std::runtime_error("this runtime was built without rdma-core's headers");
}

} // namespace tilewire
