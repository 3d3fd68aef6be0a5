// Covers a slice with as few boxes of a tensor map as it can. A box lands densely, innermost
// dimension first, so its dimensions are the runs of the shared view in the order of their bytes.

#include "compiler/Dialect/MosaicGPU/Analysis/Plans.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"

#include <numeric>

using namespace mlir;
using llvm::createStringError;

namespace tilewire::mosaic {
namespace {

using Run = CopyPlan::Run;

constexpr int64_t kMaxBox = 256, kMaxInstructions = 256, kCopyUnit = 16;

// Cuts an axis of the view wherever its bytes stop being evenly spaced.
bool addRuns(std::vector<Run> &runs, const View &view, const Digit &dimension, int64_t axis) {
  const auto bytesAt = [&](int64_t index) { return view.bytesTo(index * dimension.stride); };
  for (int64_t step = 1; step < dimension.size; step *= runs.back().count) {
    Run run{axis, 2, step, bytesAt(step)};
    while (run.count * step < dimension.size && bytesAt(run.count * step) == run.count * run.bytes)
      ++run.count;
    if (dimension.size % (run.count * step) != 0)
      return false;
    for (int64_t index = 0; index < dimension.size; index += step)
      if (const int64_t digit = index / step % run.count;
          bytesAt(index) != bytesAt(index - digit * step) + digit * run.bytes)
        return false;
    runs.push_back(run);
  }
  return true;
}

class CopyPlanner {
public:
  CopyPlanner(const Slice &slice, const View &shared)
      : slice(slice), shared(shared), axes(slice.global.axes.digits), bytes(shared.elementBytes),
        mostRank(kTensorMapMaxRank - (slice.reach == Reach::Own ? 0 : 1)) {}

  llvm::Expected<CopyPlan> run() {
    if (llvm::Error error = findRuns())
      return error;
    shareOut();
    if (llvm::Error error = growBox())
      return error;
    describeBox();
    describeRest();
    // The launch knows this dimension's size and its stride, and the lowering its coordinate.
    if (slice.reach != Reach::Own)
      addDimension(1, kCopyUnit, 1, {});
    if (llvm::Error error = checkLimits())
      return error;
    return std::move(plan);
  }

private:
  llvm::Error findRuns() {
    if (!slice.global.buffer || !slice.global.unknowns.empty())
      return createStringError("its reference to GMEM must start at a constant place in a "
                               "parameter. Give the rest as indices.");
    bool isRegular = shared.isSeparable();
    const Digit *dimension = shared.axes.digits.data();
    for (const auto [axis, length] : llvm::enumerate(slice.lengths))
      if (length >= 0)
        isRegular = isRegular && addRuns(runs, shared, *dimension++, axis);
    if (!isRegular)
      return createStringError("its reference to SMEM may cover parts of tiles. If it does not, "
                               "say so with `assume_multiple`.");
    llvm::sort(runs, [](const Run &a, const Run &b) { return a.bytes < b.bytes; });
    if (runs.empty() || runs[0].bytes != bytes || runs[0].step != 1 ||
        axes[runs[0].axis].stride != 1 || runs[0].count * bytes % kCopyUnit != 0)
      return createStringError("its rows must be contiguous in both memories, and a multiple of 16 "
                               "bytes long");
    if (shared.alignment() % kCopyAlignment != 0)
      return createStringError("its reference to SMEM must be aligned to " + Twine(kCopyAlignment) +
                               " bytes, and is known only to " + Twine(shared.alignment()));
    if (slice.global.offset * bytes % kCopyUnit != 0)
      return createStringError("its rows must start at a multiple of 16 bytes in GMEM");
    return llvm::Error::success();
  }

  void shareOut() {
    Run &last = runs.back();
    const int64_t part = last.count / slice.blocks;
    if (slice.blocks == 1 || last.count % slice.blocks != 0 ||
        part * last.bytes % kCopyAlignment != 0)
      return;
    plan.share = {last.axis, slice.blocks, last.step * part, last.bytes * part};
    last.count = part;
    if (part == 1)
      runs.pop_back();
  }

  void split(size_t index, int64_t count) {
    const Run whole = runs[index];
    if (count == whole.count)
      return;
    runs[index].count = count;
    runs.insert(runs.begin() + index + 1,
                {whole.axis, whole.count / count, whole.step * count, whole.bytes * count});
  }

  // Seeing an axis as tiles keeps the bounds exact only if its size and the index are whole tiles.
  [[nodiscard]] bool canExtend(const Run &run) const {
    int64_t covered = 1;
    for (const Run &inner : box)
      covered *= inner.axis == run.axis ? inner.count : 1;
    return run.bytes == box.back().count * box.back().bytes && run.step == covered &&
           axes[run.axis].size % run.step == 0 && slice.multiples[run.axis] % run.step == 0;
  }

  // Returns the axes of the array that no dimension of the box runs along.
  [[nodiscard]] std::vector<int64_t> otherAxes() const {
    std::vector<int64_t> others;
    for (int64_t axis = 0; axis < std::ssize(axes); ++axis)
      if (llvm::none_of(box, [&](const Run &run) { return run.axis == axis; }))
        others.push_back(axis);
    return others;
  }

  llvm::Error growBox() {
    const int64_t swizzle = shared.placement.swizzle;
    if (swizzle != 16 && runs[0].count * bytes % swizzle != 0)
      return createStringError("its rows in SMEM have " + Twine(runs[0].count * bytes) +
                               " bytes, which is no multiple of the swizzle's " + Twine(swizzle));
    if (swizzle != 16)
      split(0, swizzle / bytes);
    while (box.size() < runs.size() && (box.empty() || canExtend(runs[box.size()]))) {
      const Run next = runs[box.size()];
      // What is left over has to start at an aligned address.
      int64_t count = std::min(next.count, kMaxBox);
      while (count > 1 && count < next.count &&
             (next.count % count != 0 || count * next.bytes % kCopyAlignment != 0))
        --count;
      if (count == 1)
        break;
      split(box.size(), count);
      box.push_back(runs[box.size()]);
      if (std::ssize(box) + (otherAxes().empty() ? 0 : 1) > mostRank) {
        box.pop_back();
        break;
      }
    }
    if (box.empty())
      return createStringError("its rows are too long: a box has at most 256 elements on a side");
    plan.repeats.assign(runs.begin() + box.size(), runs.end());
    return llvm::Error::success();
  }

  void addDimension(int64_t size, int64_t stride, int64_t count,
                    std::vector<CopyPlan::Term> terms) {
    plan.map.sizes.push_back(size);
    plan.map.strides.push_back(stride * bytes);
    plan.map.box.push_back(count);
    plan.coordinates.push_back(std::move(terms));
  }

  void describeBox() {
    plan.map.parameter = cast<BlockArgument>(slice.global.buffer).getArgNumber();
    plan.map.offset = slice.global.offset * bytes;
    plan.map.swizzle = shared.placement.swizzle;
    plan.map.reach = slice.reach;
    for (const auto [index, run] : llvm::enumerate(box)) {
      const Digit &axis = axes[run.axis];
      const auto isSameAxis = [along = run.axis](const Run &outer) { return outer.axis == along; };
      if (llvm::any_of(llvm::drop_begin(box, index + 1), isSameAxis))
        addDimension(run.count, axis.stride * run.step, run.count, {});
      else
        addDimension(axis.size / run.step, axis.stride * run.step, run.count,
                     {{run.axis, 1, run.step}});
    }
  }

  // If the other axes cannot each have a dimension, they share one.
  void describeRest() {
    const std::vector<int64_t> others = otherAxes();
    if (std::ssize(box) + std::ssize(others) <= mostRank) {
      for (const int64_t axis : llvm::reverse(others))
        addDimension(axes[axis].size, axes[axis].stride, 1, {{axis, 1, 1}});
      return;
    }
    int64_t stride = 0;
    for (const int64_t axis : others)
      stride = std::gcd(stride, axes[axis].stride);
    stride = std::max<int64_t>(stride, 1);
    int64_t size = 1;
    std::vector<CopyPlan::Term> terms;
    for (const int64_t axis : others) {
      terms.push_back({axis, axes[axis].stride / stride, 1});
      size += (axes[axis].size - 1) * terms.back().factor;
    }
    addDimension(size, stride, 1, std::move(terms));
  }

  llvm::Error checkLimits() const {
    for (const int64_t stride : llvm::drop_begin(plan.map.strides))
      if (stride % kCopyUnit != 0 || stride <= 0 || stride >= int64_t{1} << 40)
        return createStringError("it steps through GMEM by " + Twine(stride) +
                                 " bytes, which must be a positive multiple of 16 below 2^40");
    if (*llvm::max_element(plan.map.sizes) > INT32_MAX || *llvm::min_element(plan.map.sizes) < 1)
      return createStringError("a dimension in GMEM is empty, or has 2^31 elements or more");
    int64_t instructions = 1;
    for (const Run &run : plan.repeats) {
      instructions *= run.count;
      if (run.bytes % kCopyAlignment != 0)
        return createStringError("it needs several boxes, which would lie " + Twine(run.bytes) +
                                 " bytes apart in SMEM, and not at multiples of " +
                                 Twine(kCopyAlignment));
    }
    if (instructions > kMaxInstructions)
      return createStringError("it needs " + Twine(instructions) + " boxes, and at most " +
                               Twine(kMaxInstructions) + " are allowed");
    return llvm::Error::success();
  }

  const Slice &slice;
  const View &shared;
  const std::vector<Digit> &axes;
  const int64_t bytes;
  // The most dimensions that the tensor map may have, not counting that of the PEs.
  const int64_t mostRank;
  std::vector<Run> runs, box;
  CopyPlan plan;
};

// Returns the number that an axis of a slice has once the axes of length -1 are dropped.
int64_t keptAxis(const Slice &slice, int64_t axis) {
  return axis - llvm::count(ArrayRef(slice.lengths).take_front(axis), -1);
}

// Plans for one index of the gather, which may be any of every `rows`.
llvm::Expected<CopyPlan> planRows(Slice slice, View shared, int64_t axis, int64_t rows) {
  const auto digit = shared.axes.digits.begin() + keptAxis(slice, axis);
  shared.unknowns.push_back({digit->size / rows, digit->stride * rows});
  shared.axes.digits.erase(digit);
  slice.lengths[axis] = -1;
  slice.blocks = 1;
  return CopyPlanner(slice, shared).run();
}

// Blackwell takes four rows of a matrix at once, if they follow one another in shared memory.
llvm::Expected<CopyPlan> planGather(const Slice &slice, const View &shared, int64_t axis) {
  constexpr int64_t kFour = 4;
  const int64_t count = slice.lengths[axis], stride = gatheredStride(slice, shared);
  std::optional<CopyPlan> plan;
  if (slice.canGatherFour && count % kFour == 0 && shared.isSeparable())
    plan = llvm::expectedToOptional(planRows(slice, shared, axis, kFour));
  bool fits = plan && axis == 0 && slice.lengths.size() == 2 && plan->map.box.size() == 2;
  for (int64_t row = 0; fits && row < count; ++row)
    fits = shared.bytesTo(row * stride) - shared.bytesTo(row / kFour * kFour * stride) ==
           row % kFour * plan->map.box[0] * shared.elementBytes;
  if (!fits)
    return planRows(slice, shared, axis, 1);
  plan->rowsAtOnce = kFour;
  return std::move(*plan);
}

llvm::Expected<CopyPlan> planPacked(Slice slice, const View &shared) {
  const std::optional<View> global = slice.global.inBytes(), local = shared.inBytes();
  const std::vector<Digit> &digits = slice.global.axes.digits;
  const int64_t axis =
      llvm::find_if(digits, [](const Digit &each) { return each.stride == 1 && each.size != 1; }) -
      digits.begin();
  if (!global || !local || slice.gathered == axis || slice.lengths[axis] % shared.packing != 0 ||
      shared.axes.digits[keptAxis(slice, axis)].stride != 1)
    return createStringError("its rows must be whole bytes in both memories");
  slice.global = *global;
  slice.lengths[axis] /= shared.packing;
  slice.multiples[axis] /= std::gcd(slice.multiples[axis], shared.packing);
  llvm::Expected<CopyPlan> plan = planCopy(slice, *local);
  if (plan)
    plan->packed = axis;
  return plan;
}

void partition(Slice &slice, int64_t kept) {
  for (const int64_t axis : llvm::seq<int64_t>(std::ssize(slice.lengths))) {
    if (slice.lengths[axis] != -1 && keptAxis(slice, axis) == kept) {
      slice.partitioned = axis;
      slice.lengths[axis] /= 2;
      slice.multiples[axis] = std::gcd(slice.multiples[axis], slice.lengths[axis]);
    }
  }
}

} // namespace

int64_t gatheredStride(const Slice &slice, const View &shared) {
  return shared.axes.digits[keptAxis(slice, slice.gathered.value_or(0))].stride;
}

Slice Slice::of(Operation *op) {
  const auto read = [&](auto copy, Value global, Value pe, bool isBroadcast) {
    Slice slice;
    slice.pe = pe;
    slice.reach = isBroadcast ? Reach::EveryPe : pe ? Reach::AnyPe : Reach::Own;
    slice.global = View::of(global);
    slice.indices = copy.getIndices();
    slice.lengths.assign(copy.getSliceLengths().begin(), copy.getSliceLengths().end());
    for (const auto [axis, index] : llvm::enumerate(slice.indices)) {
      const bool isVector = isa<VectorType>(index.getType());
      if (isVector)
        slice.gathered = axis;
      slice.multiples.push_back(
          isVector ? 1 : getConstantIntValue(index).value_or(knownMultiple(index)));
    }
    return slice;
  };
  if (auto store = dyn_cast<AsyncStoreOp>(op))
    return read(store, store.getDestination(), store.getGmemPeerId(), store.getIsGlobalBroadcast());
  if (auto prefetch = dyn_cast<AsyncPrefetchOp>(op))
    return read(prefetch, prefetch.getSource(), nullptr, false);
  auto load = cast<AsyncLoadOp>(op);
  Slice slice = read(load, load.getSource(), load.getGmemPeerId(), false);
  if (const auto parts = dyn_cast_or_null<CopyPartitionedAttr>(load.getLeaderTrackedAttr()))
    partition(slice, parts.getAxis());
  if (!load.getLeaderTracked())
    for (const auto axis : load.getCollective().getAsRange<IntegerAttr>())
      slice.blocks *= Kernel(op->getParentOfType<func::FuncOp>()).cluster[axis.getInt()];
  return slice;
}

llvm::Expected<TensorMap> planWindows(const View &images, const View &shared) {
  const int64_t bytes = shared.elementBytes;
  const int64_t channels = shared.axes.digits.back().size;
  const int64_t swizzle = shared.placement.swizzle;
  bool isDense = shared.isSeparable() && (swizzle == 16 || swizzle == channels * bytes);
  for (int64_t index = 0; isDense && index < shared.axes.size(); ++index)
    isDense = shared.bytesTo(evaluate(shared.axes, index)) == index * bytes;
  if (!isDense || shared.alignment() % kCopyAlignment != 0)
    return createStringError("its rows in SMEM must follow one another, from a multiple of " +
                             Twine(kCopyAlignment) + " bytes, and be as long as any swizzle");
  if (!images.buffer || !images.unknowns.empty() || images.offset * bytes % kCopyUnit != 0)
    return createStringError(
        "its images must start at a constant multiple of 16 bytes in a parameter");
  TensorMap map;
  map.parameter = cast<BlockArgument>(images.buffer).getArgNumber();
  map.offset = images.offset * bytes;
  map.swizzle = swizzle;
  map.box = {channels, shared.axes.size() / channels};
  for (const Digit &axis : llvm::reverse(images.axes.digits)) {
    if (map.sizes.empty() ? axis.stride != 1 : axis.stride * bytes % kCopyUnit != 0)
      return createStringError(
          "its channels must be contiguous, and its other strides multiples of 16 bytes");
    map.sizes.push_back(axis.size);
    map.strides.push_back(axis.stride * bytes);
  }
  return map;
}

llvm::Expected<CopyPlan> planCopy(const Slice &slice, const View &shared) {
  if (shared.packing != 1)
    return planPacked(slice, shared);
  if (slice.gathered)
    return planGather(slice, shared, *slice.gathered);
  return CopyPlanner(slice, shared).run();
}

} // namespace tilewire::mosaic
