#include "runtime/driver/checked/tile.h"

#include <algorithm>

namespace tilewire::check {

Tile::Tile(uint64_t first, uint64_t elementBytes, std::span<Axis> given)
    : lowest(first), run(elementBytes), axes(given) {
  if (std::ranges::any_of(axes, [](const Axis &axis) { return axis.count <= 0; }))
    return;
  extent = elementBytes;
  for (Axis &axis : axes) {
    if (axis.count == 1)
      axis.stride = 0;
    const uint64_t reach = static_cast<uint64_t>(axis.stride) * (axis.count - 1);
    if (axis.stride < 0)
      lowest += reach;
    extent += axis.stride < 0 ? -reach : reach;
    axis.stride = std::abs(axis.stride);
  }
  std::ranges::sort(axes, {}, &Axis::stride);
  for (; !axes.empty() && static_cast<uint64_t>(axes[0].stride) <= run; axes = axes.subspan(1))
    run += axes[0].stride * (axes[0].count - 1);
}

} // namespace tilewire::check
