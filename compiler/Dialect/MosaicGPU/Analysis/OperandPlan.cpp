// The tensor cores read atoms of eight rows, each row as long as the swizzle. The rows run along
// the contracting axis, or for some element types also across it.

#include "compiler/Dialect/MosaicGPU/Analysis/Plans.h"

using namespace mlir;
using llvm::createStringError;

namespace tilewire::mosaic {
namespace {

constexpr int64_t kAtomRows = 8, kNoSwizzle = 16, kWidestProduct = 256;

// One instruction reads `depthBytes` along `contracting`, and `width` places along the other axis.
struct Reading {
  int contracting;
  int64_t width, depthBytes = 32;
  bool isHopper = false;
  // The descriptor's leading offset, for a swizzled matrix whose rows run along `contracting`.
  int64_t leading = 0;
};

llvm::Expected<OperandPlan> planReading(const View &given, const Reading &reading) {
  const std::optional<View> inBytes = given.inBytes();
  if (!inBytes)
    return createStringError("it must start and end at whole bytes. If it does, say so with "
                             "`assume_multiple`.");
  const View &view = *inBytes;
  const int64_t swizzle = view.placement.swizzle;
  const int64_t atom = kAtomRows * swizzle;
  const int64_t row = swizzle / view.elementBytes;
  const int64_t depth = reading.depthBytes / view.elementBytes;
  const Digit along = view.axes.digits.end()[reading.contracting - 2];
  const Digit across = view.axes.digits.end()[-1 - reading.contracting];
  const bool isTransposed = along.stride != 1;
  if (isTransposed && view.elementBytes != 2 &&
      (reading.isHopper || view.elementBytes != 1 || given.packing != 1))
    return createStringError(Twine("only ") + (reading.isHopper ? "" : "8-bit and ") +
                             "16-bit elements can be read unless the contracting dimension is "
                             "the contiguous one");
  if (swizzle < (isTransposed ? 32 : reading.depthBytes))
    return createStringError(Twine("it needs a swizzle of ") +
                             (swizzle == kNoSwizzle ? "32, " : "") +
                             "64 or 128 bytes and tiles of 8 such rows, "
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
      const int64_t slack = !isTransposed && &axis == &along ? swizzle - reading.depthBytes : 0;
      if (start % atom > slack || start % reading.depthBytes != 0 ||
          bytesAt(axis, index) != start + inner / group * jump + inner % group * spacing)
        return false;
    }
    return jump % atom == 0 && axis.size % part == 0;
  };
  const int64_t leading = isTransposed ? bytesAt(across, row) : reading.leading;
  const int64_t stride = bytesAt(isTransposed ? along : across, kAtomRows);
  bool fits = isTransposed ? isRegular(across, reading.width, row, view.elementBytes, leading) &&
                                 isRegular(along, depth, kAtomRows, swizzle, stride)
                           : isRegular(across, reading.width, kAtomRows, swizzle, stride) &&
                                 isRegular(along, depth, depth, view.elementBytes, 0);
  for (const Digit &pieces : ArrayRef(view.axes.digits).drop_back(2))
    fits = fits && isRegular(pieces, 1, 1, 0, 0);
  if (!fits)
    return createStringError("its tiles must be a multiple of 8 rows, each as long as the swizzle");
  const uint64_t mode = swizzle == 128 ? 1 : swizzle == 64 ? 2 : swizzle == 32 ? 3 : 0;
  const uint64_t version = reading.isHopper ? 0 : 1;
  return OperandPlan{mode << 62 | version << 46 | stride / 16 << 32 | leading / 16 << 16,
                     isTransposed, reading.width, reading.depthBytes};
}

// The fewest instructions that cover its columns. With 64 rows, one block takes them in two halves.
// A pair of blocks cannot split them, and scales come for 128 columns at a time.
llvm::Expected<OperandPlan> planRightFactor(Tcgen05MmaOp op, const View &view) {
  const bool isHalved = op.getA().getType().getDimSize(0) == 64 && !op.getCollective();
  const int64_t columns = op.getB().getType().getDimSize(1) / (isHalved ? 2 : 1);
  const int64_t depthBytes = op.getASparseMetadata() ? 64 : 32;
  if (columns <= kWidestProduct / (op.getCollective() ? 2 : 1))
    return planReading(view, {0, columns, depthBytes});
  if (op.getCollective())
    return createStringError("each block of a pair can have at most 128 of its columns");
  const int64_t unit = op.getBScale() ? 128 : 16;
  if (columns % unit != 0)
    return createStringError("more than 256 columns must be a multiple of " + Twine(unit));
  for (int64_t width = kWidestProduct; width > unit; width -= unit)
    if (auto plan = llvm::expectedToOptional(planReading(view, {0, width, depthBytes})))
      return *plan;
  return planReading(view, {0, unit, depthBytes});
}

} // namespace

bool readsTiles(Operation *op) { return isa<WgmmaOp, Tcgen05MmaOp, AsyncStoreSmemToTmemOp>(op); }

llvm::Expected<OperandPlan> planOperand(OpOperand &operand, const View &view) {
  Operation *op = operand.getOwner();
  const std::vector<Digit> &axes = view.axes.digits;
  const bool isRight = operand.getOperandNumber() == 2;
  if (isa<WgmmaOp>(op))
    return planReading(view, {isRight ? 0 : 1, isRight ? axes[1].size : 64, 32, true});
  if (auto product = dyn_cast<Tcgen05MmaOp>(op))
    return isRight ? planRightFactor(product, view)
                   : planReading(view, {1, std::min(axes[0].size, kThreads)});
  if (axes.back().stride != 1)
    return createStringError("its rows must be contiguous");
  if (axes.size() != 2 || view.placement.swizzle == kNoSwizzle)
    return planReading(view, {1, axes.size() == 2 ? kThreads : axes[2].size, 16});
  return planReading(view, {.contracting = 1, .width = kThreads, .leading = 16});
}

} // namespace tilewire::mosaic
