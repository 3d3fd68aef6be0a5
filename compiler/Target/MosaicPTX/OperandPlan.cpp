// The tensor cores read atoms of eight rows, each row as long as the swizzle. The rows run along
// the contracting axis, or for 16-bit elements also across it.

#include "compiler/Target/MosaicPTX/Plans.h"

using llvm::createStringError;

namespace tilewire::mosaic::ptx {

llvm::Expected<OperandPlan> planOperand(const View &view, int contracting, int64_t width) {
  constexpr int64_t kRows = 8, kDepthBytes = 32;
  const int64_t swizzle = view.placement.swizzle;
  const int64_t atom = kRows * swizzle;
  const int64_t row = swizzle / view.elementBytes;
  const int64_t depth = kDepthBytes / view.elementBytes;
  const Digit along = view.axes.digits[contracting];
  const Digit across = view.axes.digits[1 - contracting];
  const bool isTransposed = along.stride != 1;
  if (isTransposed && view.elementBytes != 2)
    return createStringError("only 16-bit elements can be read unless the contracting dimension is "
                             "the contiguous one");
  if (swizzle == 16)
    return createStringError("it needs a swizzle of 32, 64 or 128 bytes and tiles of 8 such rows, "
                             "and they must suit every other use of the buffer");
  if (!view.isSeparable() || view.alignment() % atom != 0)
    return createStringError("it must start at a whole tile. If it does, say so with "
                             "`assume_multiple`.");

  const auto bytesAt = [&](const Digit &axis, int64_t index) {
    return index < axis.size ? view.bytesTo(index * axis.stride) : 0;
  };
  // Each instruction's part of the axis is groups of evenly spaced places, a `jump` apart.
  const auto isRegular = [&](const Digit &axis, int64_t part, int64_t group, int64_t spacing,
                             int64_t jump) {
    for (int64_t index = 0; index < axis.size; ++index) {
      const int64_t inner = index % part;
      const int64_t start = bytesAt(axis, index - inner);
      const int64_t slack = !isTransposed && &axis == &along ? swizzle - kDepthBytes : 0;
      if (start % atom > slack || start % kDepthBytes != 0 ||
          bytesAt(axis, index) != start + inner / group * jump + inner % group * spacing)
        return false;
    }
    return jump % atom == 0;
  };
  const int64_t leading = isTransposed ? bytesAt(across, row) : 0;
  const int64_t stride = bytesAt(isTransposed ? along : across, kRows);
  const bool fits = isTransposed ? isRegular(across, width, row, view.elementBytes, leading) &&
                                       isRegular(along, depth, kRows, swizzle, stride)
                                 : isRegular(across, width, kRows, swizzle, stride) &&
                                       isRegular(along, depth, depth, view.elementBytes, 0);
  if (!fits)
    return createStringError("its tiles must be a multiple of 8 rows, each as long as the swizzle");
  const uint64_t mode = swizzle == 128 ? 1 : swizzle == 64 ? 2 : 3;
  return OperandPlan{mode << 62 | stride / 16 << 32 | leading / 16 << 16, isTransposed};
}

} // namespace tilewire::mosaic::ptx
