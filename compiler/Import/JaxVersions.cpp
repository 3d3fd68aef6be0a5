// JAX follows the head of MLIR, and its dialect changes between versions.

#include "compiler/Import/Source.h"

#include <algorithm>
#include <string_view>

namespace tilewire {
namespace {

// MLIR 22 has only this scope of a barrier and this layout of an mbarrier, and no attributes for
// them.
void dropDefaults(std::string &text) {
  for (const std::string_view given :
       {"<{scope = #gpu.barrier_scope<workgroup>}>", "<{layout = 0 : i32}>"})
    for (size_t at = 0; (at = text.find(given, at)) != std::string::npos;)
      text.replace(at, given.size(), given.size(), ' ');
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

// JAX 0.11 writes `#gpu.dim<x>` for `#gpu<dim x>`.
void respellEnumerations(std::string &text) {
  for (const std::string_view name :
       {"#gpu.dim<", "#gpu.shuffle_mode<", "#nvvm.action<", "#nvvm.grid_dep_action<",
        "#nvvm.load_cache_modifier<", "#nvvm.match_sync_kind<", "#nvvm.shfl_kind<",
        "#nvvm.vote_sync_kind<"}) {
    for (size_t at = 0; (at = text.find(name, at)) != std::string::npos;) {
      text[at + name.find('.')] = '<';
      text[at + name.size() - 1] = ' ';
    }
  }
}

// Its `gpu.launch` has a twelfth group of operands, which it leaves empty.
void dropLaunchOperands(std::string &text) {
  const size_t sizes = text.find("SegmentSizes", text.find("\"gpu.launch\""));
  const size_t end = text.find('>', sizes);
  if (end != std::string::npos && std::count(&text[sizes], &text[end], ',') == 11 &&
      text.compare(end - 3, 3, ", 0") == 0)
    text.replace(end - 3, 3, 3, ' ');
}

} // namespace

void reconcileJaxVersions(std::string &text) {
  respellEnumerations(text);
  dropLaunchOperands(text);
  dropDefaults(text);
  addPeerOperands(text);
}

} // namespace tilewire
