// The bytes of a strided access, as few and as long runs as its strides allow.

#ifndef TILEWIRE_RUNTIME_DRIVER_CHECKED_TILE_H
#define TILEWIRE_RUNTIME_DRIVER_CHECKED_TILE_H

#include <cstdint>
#include <span>
#include <vector>

namespace tilewire::check {

// The stride is in bytes.
struct Axis {
  int64_t count, stride;
};

class Tile {
public:
  // Reorders `axes`, and keeps a view of them.
  Tile(uint64_t first, uint64_t elementBytes, std::span<Axis> axes);

  // Calls `visit(offset, bytes)` for each run, with its offset from `lowest`.
  template <class Visit>
  void forEachRun(Visit visit) const {
    walk(axes.size(), 0, visit);
  }

  uint64_t lowest;
  // The number of bytes from the lowest to the highest, or 0 for a tile with no elements.
  uint64_t extent = 0;

private:
  template <class Visit>
  void walk(size_t rank, uint64_t offset, Visit &visit) const {
    if (rank == 0)
      return visit(offset, run);
    for (int64_t index = 0; index < axes[rank - 1].count; ++index)
      walk(rank - 1, offset + index * axes[rank - 1].stride, visit);
  }

  uint64_t run;
  std::span<Axis> axes;
};

} // namespace tilewire::check

#endif // TILEWIRE_RUNTIME_DRIVER_CHECKED_TILE_H
