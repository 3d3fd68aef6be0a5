#include "compiler/Target/MosaicPTX/Boxes.h"

#include "compiler/Target/MosaicPTX/Peers.h"

using namespace mlir;

namespace tilewire::mosaic::ptx {
namespace {

Values coordinatesOf(Emitter &emit, const Slice &slice, const CopyPlan &plan, ValueRange indices) {
  Values coordinates;
  for (const auto [terms, size] : llvm::zip(plan.coordinates, plan.map.sizes)) {
    Value sum = emit.i32(0);
    Value isInside;
    for (const CopyPlan::Term &term : terms) {
      const Value index = indices[term.axis];
      sum = emit.add(sum, emit.times(index, term.factor));
      if (term.divisor != 1)
        sum = llvm::isPowerOf2_64(term.divisor)
                  ? emit.make<LLVM::AShrOp>(sum, emit.i32(llvm::Log2_64(term.divisor)))
                  : emit.make<LLVM::SDivOp>(sum, emit.i32(term.divisor));
      // Axes that share a dimension do not have their bounds checked by the engine.
      if (terms.size() > 1)
        isInside =
            emit.both(emit.make<LLVM::ICmpOp>(LLVM::ICmpPredicate::ult, index,
                                              emit.i32(slice.global.axes.digits[term.axis].size)),
                      isInside);
    }
    coordinates.push_back(isInside ? emit.make<LLVM::SelectOp>(isInside, sum, emit.i32(size))
                                   : sum);
  }
  return coordinates;
}

// The engine would stop the kernel with a bare "illegal instruction".
SmallVector<Limit> limitsOf(Operation *op, const Slice &slice, const CopyPlan &plan,
                            const View &shared) {
  SmallVector<Limit> limits;
  for (const CopyPlan::Term &term : plan.coordinates[0])
    limits.push_back(rowLimit(slice.indices[term.axis], shared));
  if (isa<AsyncStoreOp>(op))
    for (const Value index : slice.indices)
      if (!isTile(index))
        limits.push_back({index, "starts at index {}, but TMA cannot store at a negative one", 0});
  return limits;
}

// Gives the coordinate along the PEs, or null. A multicast mapping stands for them all.
void forEachPeOfCopy(Lowering &lowering, Operation *op, const Slice &slice,
                     function_ref<void(Value)> issue) {
  if (slice.reach != Reach::EveryPe)
    return issue(slice.pe ? checkedPe(lowering, op, slice.pe) : Value());
  Emitter &emit = lowering.emit;
  const Value multicast = lowering.given(Given::Multicast);
  emit.when(emit.equals(multicast, 0), [&] { forEachPe(lowering, issue); });
  emit.when(emit.make<LLVM::ICmpOp>(LLVM::ICmpPredicate::ne, multicast,
                                    emit.integer(multicast.getType(), 0)),
            [&] { issue(emit.i32(0)); });
}

// Where one instruction, and its repeats, start.
struct Start {
  Values indices;
  Value address;
  // All four, if the instruction gathers as many rows.
  Values rows;
};

// Each thread that holds indices of a gather issues the copies of those rows. Gives whether it
// does.
Value addGatheredStarts(SmallVectorImpl<Start> &starts, Lowering &lowering, const Slice &slice,
                        int64_t axis, const CopyPlan &plan, const Reference &shared,
                        Values indices) {
  Emitter &emit = lowering.emit;
  const int64_t count = slice.lengths[axis], each = plan.rowsAtOnce;
  Tile rows = lowering.tile(slice.indices[axis]);
  if (llvm::any_of(rows.layout.strides, [&](int64_t stride) { return stride % each != 0; })) {
    ThreadLayout byWarps;
    for (int bit = 0; kLaneBits + bit < kThreadBits && count % (2 * each << bit) == 0; ++bit)
      byWarps.strides[kLaneBits + bit] = each << bit;
    rows = relayout(lowering, rows, count, byWarps);
  }
  // Narrow indices are unsigned. One past the end stands for all that are outside, since a store
  // cannot have a negative one.
  const Value size = emit.i32(slice.global.axes.digits[axis].size);
  for (Value &row : rows.values)
    row = emit.make<LLVM::UMinOp>(row.getType().getIntOrFloatBitWidth() < 32
                                      ? emit.make<LLVM::ZExtOp>(size.getType(), row)
                                      : emit.resize(row, size.getType()),
                                  size);
  const Value first = emit.weighBits(lowering.thread, rows.layout.strides, emit.getI32Type());
  for (size_t held = 0; held < rows.values.size(); held += each) {
    const Value position =
        emit.times(emit.add(first, rows.positions[held]), gatheredStride(slice, shared.view));
    indices[axis] = rows.values[held];
    starts.push_back({indices, emit.addressOf(linearPointer(emit, shared, position)),
                      each == 1 ? Values() : Values(ArrayRef(rows.values).slice(held, each))});
  }
  return isOriginal(lowering, rows.layout);
}

void issueBoxes(Emitter &emit, const Slice &slice, const CopyPlan &plan, const Start &start,
                Value map, Value pe, function_ref<void(Box &)> issue) {
  int64_t boxes = 1;
  for (const CopyPlan::Run &run : plan.repeats)
    boxes *= run.count;
  for (int64_t number = 0; number < boxes; ++number) {
    Box box{"." + std::to_string(plan.coordinates.size()) + "d", "", {map}, start.address};
    Values moved = start.indices;
    int64_t rest = number;
    for (const CopyPlan::Run &run : plan.repeats) {
      moved[run.axis] = emit.add(moved[run.axis], rest % run.count * run.step);
      box.address = emit.add(box.address, rest % run.count * run.bytes);
      rest /= run.count;
    }
    box.operands.append(coordinatesOf(emit, slice, plan, moved));
    if (pe)
      box.operands.back() = pe;
    box.hasFourRows = !start.rows.empty();
    if (box.hasFourRows)
      box.operands.append(start.rows.begin() + 1, start.rows.end());
    box.source = "[$0, " + operandList(1, box.operands.size() - 1) + "]";
    issue(box);
  }
}

} // namespace

Limit rowLimit(Value index, const View &shared) {
  return {.value = index,
          .complaint = "starts its rows at index {}, but TMA needs a multiple of 16 bytes",
          .multiple = 16 * shared.packing / shared.elementBytes};
}

LogicalResult forEachBox(Lowering &lowering, Operation *op, const Reference &shared, CopyType type,
                         Value predicate, Value member, function_ref<void(Box &)> issue) {
  Emitter &emit = lowering.emit;
  Slice slice = Slice::of(op, lowering.kernel);
  auto store = dyn_cast<AsyncStoreOp>(op);
  slice.canGatherFour =
      lowering.architecture.capability >= 100 && !(store && store.getReductionOp());
  if (slice.gathered &&
      (slice.gathered == slice.partitioned || !isTile(slice.indices[*slice.gathered])))
    return notLowered(op, "that gathers by a thread's own indices, or along a partitioned axis,");
  llvm::Expected<CopyPlan> plan = planCopy(slice, shared.view);
  if (!plan)
    return op->emitOpError() << "is not a copy that TMA can make: "
                             << llvm::toString(plan.takeError());
  const SmallVector<Limit> limits = limitsOf(op, slice, *plan, shared.view);
  if (failed(verifyLimits(op, limits)) ||
      (slice.reach != Reach::Own && failed(requireSymmetric(lowering, op, slice.global.buffer))) ||
      (slice.pe && failed(verifyPe(lowering, op, slice.pe, predicate))))
    return failure();
  plan->map.type = type;
  const Value map = lowering.tensorMap(plan->map);

  Values indices;
  for (const Value index : slice.indices)
    indices.push_back(lowering.scalar(index));
  if (const std::optional<int64_t> axis = slice.partitioned)
    indices[*axis] = emit.add(indices[*axis], emit.times(member, slice.lengths[*axis]));
  if (const std::optional<int64_t> axis = plan->packed)
    indices[*axis] =
        emit.make<LLVM::AShrOp>(indices[*axis], emit.i32(llvm::Log2_64(shared.view.packing)));
  SmallVector<Start> starts;
  Value issues;
  if (slice.gathered) {
    issues = addGatheredStarts(starts, lowering, slice, *slice.gathered, *plan, shared, indices);
  } else {
    starts.push_back({indices, emit.addressOf(linearPointer(emit, shared)), {}});
    issues = lowering.leader(op);
  }
  issues = emit.both(issues, lowering.scalar(predicate));
  if (const CopyPlan::Run &share = plan->share; share.count != 1) {
    starts[0].indices[share.axis] = emit.add(indices[share.axis], emit.times(member, share.step));
    starts[0].address = emit.add(starts[0].address, emit.times(member, share.bytes));
  } else if (slice.blocks != 1) {
    issues = emit.both(issues, emit.equals(member, 0));
  }
  emit.when(issues, [&] {
    enforceLimits(lowering, op, limits);
    forEachPeOfCopy(lowering, op, slice, [&](Value pe) {
      for (const Start &start : starts)
        issueBoxes(emit, slice, *plan, start, map, pe, issue);
    });
  });
  return success();
}

} // namespace tilewire::mosaic::ptx
