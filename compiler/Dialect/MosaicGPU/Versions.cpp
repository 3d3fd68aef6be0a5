#include "compiler/Dialect/MosaicGPU/Versions.h"

#include <algorithm>
#include <string_view>

namespace tilewire::mosaic {
namespace {

// MLIR 22 has only this scope, and no attribute for it.
void dropBarrierScopes(std::string &text) {
  constexpr std::string_view kScope = "<{scope = #gpu.barrier_scope<workgroup>}>";
  for (size_t at = 0; (at = text.find(kScope, at)) != std::string::npos;)
    text.replace(at, kScope.size(), kScope.size(), ' ');
}

// JAX 0.10's `async_load` has no `gmem_peer_id`, and so one group of operands fewer.
void addPeerOperands(std::string &text) {
  constexpr std::string_view kLoad = "\"mosaic_gpu.async_load\"";
  for (size_t at = 0; (at = text.find(kLoad, at)) != std::string::npos; at += kLoad.size()) {
    const size_t sizes = text.find("SegmentSizes", at);
    const size_t end = text.find('>', sizes);
    if (end == std::string::npos)
      return;
    const bool isOwn = text.find("\"mosaic_gpu.", at + kLoad.size()) > end;
    if (isOwn && std::count(&text[sizes], &text[end], ',') == 4)
      text.insert(end, ", 0");
  }
}

} // namespace

void reconcileVersions(std::string &text) {
  dropBarrierScopes(text);
  addPeerOperands(text);
}

} // namespace tilewire::mosaic
