// Copies by the copy engine (TMA). One thread issues them, by a tensor map that is a parameter.

#include "compiler/Conversion/MosaicToNVVM/Emitter.h"

using namespace mlir;

namespace tilewire::mosaic {
namespace {

// The operands of one instruction.
struct Box {
  // Adds an operand, and returns its name in the instruction's text.
  std::string add(Value operand) {
    operands.push_back(operand);
    return "$" + std::to_string(operands.size() - 1);
  }

  // The instruction's suffix for the rank, such as ".2d".
  std::string rank;
  // The tensor map and the coordinates as an instruction's operand, which has the first places.
  std::string source;
  Values operands;
  Value address;
  // Whether it gathers or scatters them.
  bool hasFourRows = false;
};

// Code for threads sees shared memory as it lies, and so names the swizzle in each copy. Such a
// copy is made by whichever threads have its predicate, and with no barrier around it.
IntegerAttr swizzleOfThreads(Operation *op) {
  return op->getAttrOfType<IntegerAttr>("tilewire.swizzle");
}

// Returns the limit on the index at which a copy's rows start.
Limit rowLimit(Value index, const View &shared) {
  return {.value = index,
          .complaint = "starts its rows at index {}, but TMA needs a multiple of 16 bytes",
          .multiple = 16 * shared.packing / shared.elementBytes};
}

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
      if (!isa<VectorType>(index.getType()))
        limits.push_back({index, "starts at index {}, but TMA cannot store at a negative one", 0});
  return limits;
}

// Calls `issue` with each PE that a copy reaches, or with null. A multicast mapping stands for all.
void forEachPeOfCopy(Emitter &emit, Operation *op, const Slice &slice,
                     function_ref<void(Value)> issue) {
  if (slice.reach != Reach::EveryPe)
    return issue(slice.pe ? checkedPe(emit, op, slice.pe) : Value());
  const Value multicast = emit.given(Given::Multicast);
  emit.when(emit.equals(multicast, 0), [&] { forEachPe(emit, issue); });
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
Value addGatheredStarts(SmallVectorImpl<Start> &starts, Emitter &emit, const Slice &slice,
                        int64_t axis, const CopyPlan &plan, const Reference &shared,
                        Values indices) {
  const int64_t count = slice.lengths[axis], each = plan.rowsAtOnce;
  Tile rows = rowIndices(emit, slice.indices[axis]);
  if (llvm::any_of(rows.layout.strides, [&](int64_t stride) { return stride % each != 0; })) {
    ThreadLayout byWarps;
    for (int bit = 0; kLaneBits + bit < kThreadBits && count % (2 * each << bit) == 0; ++bit)
      byWarps.strides[kLaneBits + bit] = each << bit;
    rows = relayout(emit, rows, count, byWarps);
  }
  // One past the end stands for all that are outside, since a store cannot have a negative index.
  const Value size = emit.i32(slice.global.axes.digits[axis].size);
  for (Value &row : rows.values)
    row = emit.make<LLVM::UMinOp>(row, size);
  const Value first = emit.weighBits(emit.thread, rows.layout.strides, emit.getI32Type());
  for (size_t held = 0; held < rows.values.size(); held += each) {
    const Value position =
        emit.times(emit.add(first, rows.positions[held]), gatheredStride(slice, shared.view));
    indices[axis] = rows.values[held];
    starts.push_back({indices, emit.addressOf(linearPointer(emit, shared, position)),
                      each == 1 ? Values() : Values(ArrayRef(rows.values).slice(held, each))});
  }
  return isFirstHolder(emit, rows.layout);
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

// For an `async_load`, an `async_store` or an `async_prefetch`. `member` numbers this block among
// those of a collective copy. Only one thread runs what each call of `issue` writes.
LogicalResult forEachBox(Emitter &emit, Operation *op, Reference shared, CopyType type,
                         Value predicate, Value member, function_ref<void(Box &)> issue) {
  if (const IntegerAttr swizzle = swizzleOfThreads(op)) {
    shared.view.placement.swizzle = swizzle.getInt();
    if (!predicate || !llvm::is_contained({16, 32, 64, 128}, swizzle.getInt()))
      return op->emitOpError("needs a predicate, and a `tilewire.swizzle` of 16, 32, 64 or 128");
  }
  Slice slice = Slice::of(op);
  auto store = dyn_cast<AsyncStoreOp>(op);
  slice.canGatherFour = emit.architecture.capability >= 100 && !(store && store.getReductionOp());
  if (slice.gathered && slice.gathered == slice.partitioned)
    return op->emitOpError("cannot partition the axis that it gathers. Give each block its own "
                           "half of the indices.");
  llvm::Expected<CopyPlan> plan = planCopy(slice, shared.view);
  if (!plan)
    return op->emitOpError() << "is not a copy that TMA can make: "
                             << llvm::toString(plan.takeError());
  const SmallVector<Limit> limits = limitsOf(op, slice, *plan, shared.view);
  if (failed(verifyLimits(op, limits)) ||
      (slice.reach != Reach::Own && failed(requireSymmetric(emit, op, slice.global.buffer))) ||
      (slice.pe && failed(verifyPe(emit, op, slice.pe, predicate))))
    return failure();
  plan->map.type = type;
  const Value map = emit.tensorMap(plan->map);

  Values indices;
  for (const Value index : slice.indices)
    indices.push_back(emit.scalar(index));
  if (const std::optional<int64_t> axis = slice.partitioned)
    indices[*axis] = emit.add(indices[*axis], emit.times(member, slice.lengths[*axis]));
  if (const std::optional<int64_t> axis = plan->packed)
    indices[*axis] =
        emit.make<LLVM::AShrOp>(indices[*axis], emit.i32(llvm::Log2_64(shared.view.packing)));
  SmallVector<Start> starts;
  Value issues;
  if (slice.gathered)
    issues = addGatheredStarts(starts, emit, slice, *slice.gathered, *plan, shared, indices);
  else
    starts.push_back({indices, emit.addressOf(linearPointer(emit, shared)), {}});
  if (llvm::none_of(slice.indices, isTile))
    issues = swizzleOfThreads(op) ? emit.scalar(predicate) : emit.leader();
  issues = emit.both(issues, emit.scalar(predicate));
  if (const CopyPlan::Run &share = plan->share; share.count != 1) {
    starts[0].indices[share.axis] = emit.add(indices[share.axis], emit.times(member, share.step));
    starts[0].address = emit.add(starts[0].address, emit.times(member, share.bytes));
  } else if (slice.blocks != 1) {
    issues = emit.both(issues, emit.equals(member, 0));
  }
  emit.when(issues, [&] {
    enforceLimits(emit, op, limits);
    forEachPeOfCopy(emit, op, slice, [&](Value pe) {
      for (const Start &start : starts)
        issueBoxes(emit, slice, *plan, start, map, pe, issue);
    });
  });
  return success();
}

SmallVector<Limit> limitsOf(AsyncLoadIm2colOp op, const View &shared) {
  SmallVector<Limit> limits{rowLimit(op.getIndices().back(), shared)};
  const auto addRange = [&](Value value, const Twine &what, int64_t least, int64_t most) {
    limits.push_back(
        {value, (what + " {}, which must be from " + Twine(least) + " to " + Twine(most)).str(),
         least, most});
  };
  for (const auto [axis, offset] : llvm::enumerate(op.getFilterOffsets())) {
    addRange(op.getIndices()[1 + axis], "has its first window at", op.getWindowLowerBounds()[axis],
             op.getSource().getType().getDimSize(1 + axis) + op.getWindowUpperBounds()[axis] - 1);
    addRange(offset, "has the filter offset", 0, (1 << 16 / op.getFilterOffsets().size()) - 1);
  }
  return limits;
}

CopyType plainType(const View &view) {
  using enum CopyType;
  return view.elementBytes == 1   ? U8
         : view.elementBytes == 2 ? U16
         : view.elementBytes == 4 ? U32
                                  : U64;
}

LogicalResult lowerAsyncLoad(Emitter &emit, AsyncLoadOp op) {
  if (!op.getBarrier())
    return lowerLoadByThreads(emit, op);

  // A mask has a bit for each block of the cluster that receives.
  int64_t pattern = 1;
  Value member = emit.i32(0);
  std::array<Value, 3> firstMember;
  for (int64_t axis = 0, stride = 1; axis < 3; stride *= emit.kernel.cluster[axis++]) {
    const int64_t size = emit.kernel.cluster[axis];
    const int64_t times = llvm::count(op.getCollective(), emit.getI32IntegerAttr(axis));
    if (times > 1)
      return op.emitOpError("names a `collective` dimension twice");
    if (size == 1 || times == 0)
      continue;
    for (int64_t index = 1; index < size; ++index)
      pattern |= pattern << stride;
    member = emit.add(emit.times(member, size), emit.blockInCluster(axis));
    firstMember[axis] = emit.i32(0);
  }
  const bool isPartitioned = isa_and_present<CopyPartitionedAttr>(op.getLeaderTrackedAttr());
  const bool isPair = isPartitioned || (op.getLeaderTracked() && pattern != 1);
  if (isPair && pattern != 0b11)
    return op.emitOpError("has `leader_tracked`, which needs a pair of neighbours in the cluster "
                          "along its `collective` dimension");
  const Value mask =
      pattern == 1 || isPair
          ? Value()
          : emit.resize(emit.make<LLVM::ShlOp>(emit.i32(pattern), rankInCluster(emit, firstMember)),
                        emit.getI16Type());

  // The other warps may still be reading what this overwrites.
  if (!swizzleOfThreads(op))
    emit.syncWarpgroup();
  const Reference shared = emit.reference(op.getDestination());
  const Value own = linearPointer(emit, emit.reference(op.getBarrier()));
  const Value barrier =
      isPair ? addressInBlock(emit, own, rankInCluster(emit, firstMember)) : emit.addressOf(own);
  return forEachBox(
      emit, op, shared, plainType(shared.view), op.getPredicate(), member, [&](Box &box) {
        std::string text = "cp.async.bulk.tensor" + box.rank + ".shared::cluster.global.tile";
        text += box.hasFourRows ? "::gather4" : "";
        text +=
            isPair ? ".mbarrier::complete_tx::bytes.cta_group::2" : ".mbarrier::complete_tx::bytes";
        text += (mask ? ".multicast::cluster [" : " [") + box.add(box.address);
        text += "], " + box.source + ", [" + box.add(barrier) + "]";
        text += mask ? ", " + box.add(mask) + ";" : ";";
        emit.assemble(text, box.operands);
      });
}

LogicalResult lowerWindowLoad(Emitter &emit, AsyncLoadIm2colOp op) {
  const Reference shared = emit.reference(op.getDestination());
  llvm::Expected<TensorMap> map = planWindows(View::of(op.getSource()), shared.view);
  if (!map)
    return op.emitOpError() << "is not a copy that TMA can make: "
                            << llvm::toString(map.takeError());
  const SmallVector<Limit> limits = limitsOf(op, shared.view);
  if (failed(verifyLimits(op, limits)))
    return failure();
  map->type = plainType(shared.view);
  llvm::append_range(map->lowerBounds, llvm::reverse(op.getWindowLowerBounds()));
  llvm::append_range(map->upperBounds, llvm::reverse(op.getWindowUpperBounds()));
  llvm::append_range(map->steps, llvm::reverse(op.getWindowStrides()));
  Values operands{emit.addressOf(linearPointer(emit, shared)), emit.sharedAddress(op.getBarrier()),
                  emit.tensorMap(*map)};
  for (const Value index : llvm::reverse(op.getIndices()))
    operands.push_back(emit.scalar(index));
  for (const Value offset : llvm::reverse(op.getFilterOffsets()))
    operands.push_back(emit.resize(emit.scalar(offset), emit.getI16Type()));
  emit.syncWarpgroup();
  const size_t rank = map->sizes.size();
  emit.when(emit.both(emit.leader(), emit.scalar(op.getPredicate())), [&] {
    enforceLimits(emit, op, limits);
    emit.assemble("cp.async.bulk.tensor." + Twine(rank) +
                      "d.shared::cluster.global.im2col.mbarrier::complete_tx::bytes [$0], [$2, " +
                      operandList(3, rank) + "], [$1], " + operandList(3 + rank, rank - 2) + ";",
                  operands);
  });
  return success();
}

// The engine takes the sign and the kind of the numbers from the tensor map.
std::optional<CopyType> typeForReduction(CopyReduction kind, Type element) {
  using enum CopyReduction;
  using enum CopyType;
  const bool isOrder = kind == Min || kind == Max;
  if (element.isF16() || element.isBF16())
    return kind == Add || isOrder ? std::optional(element.isF16() ? F16 : BF16) : std::nullopt;
  if (element.isF32() && kind == Add)
    return F32;
  const bool isSigned = isOrder || kind == Smin || kind == Smax;
  if (element.isInteger(32))
    return isSigned ? S32 : U32;
  if (element.isInteger(64) && kind != Inc && kind != Dec)
    return isSigned ? S64 : U64;
  return std::nullopt;
}

LogicalResult lowerAsyncStore(Emitter &emit, AsyncStoreOp op) {
  const Reference shared = emit.reference(op.getSource());
  std::optional<CopyType> type = plainType(shared.view);
  std::string reduction;
  if (const std::optional<CopyReduction> kind = op.getReductionOp()) {
    type = typeForReduction(*kind, getElementTypeOrSelf(op.getSource()));
    reduction = "." + stringifyCopyReduction(*kind).take_back(3).str();
    if (!type)
      return op.emitOpError() << "asks for the reduction `" << stringifyCopyReduction(*kind)
                              << "`, which TMA lacks for " << getElementTypeOrSelf(op.getSource());
  }
  if (failed(forEachBox(emit, op, shared, *type, op.getPredicate(), {}, [&](Box &box) {
        const std::string address = box.add(box.address);
        emit.assemble(Twine(reduction.empty() ? "cp" : "cp.reduce") + ".async.bulk.tensor" +
                          box.rank + ".global.shared::cta" + reduction +
                          (box.hasFourRows ? ".tile::scatter4" : ".tile") + ".bulk_group " +
                          box.source + ", [" + address + "];",
                      box.operands);
      })))
    return failure();
  if (op.getCommitGroup())
    emit.assemble("cp.async.bulk.commit_group;", {});
  return success();
}

// A prefetch has the boxes of a load into row-major memory. Each block of a collective fetches all.
LogicalResult lowerPrefetch(Emitter &emit, AsyncPrefetchOp op) {
  SmallVector<int64_t> shape(op.getSliceLengths());
  llvm::erase(shape, -1);
  const Reference nowhere{View::plain(shape, getElementTypeOrSelf(op.getSource()), kCopyAlignment),
                          emit.sharedMemory, emit.i32(0)};
  if (nowhere.view.axes.size() > kMaxSharedBytes)
    return op.emitOpError("is not a copy that TMA can make: it is larger than shared memory");
  return forEachBox(
      emit, op, nowhere, plainType(nowhere.view), op.getPredicate(), {}, [&](Box &box) {
        emit.assemble("cp.async.bulk.prefetch.tensor" + box.rank +
                          (box.hasFourRows ? ".L2.global.tile::gather4 " : ".L2.global.tile ") +
                          box.source + ";",
                      box.operands);
      });
}

} // namespace

// Narrow indices are unsigned.
Tile rowIndices(Emitter &emit, Value indices) {
  const int64_t count = elementsOf(indices);
  Tile rows = isTile(indices)
                  ? emit.tile(indices)
                  : Tile{{},
                         ThreadLayout().held(count),
                         emit.unpack(emit.scalar(indices), getElementTypeOrSelf(indices), count)};
  for (Value &row : rows.values)
    row = row.getType().getIntOrFloatBitWidth() < 32
              ? emit.make<LLVM::ZExtOp>(emit.getI32Type(), row)
              : emit.resize(row, emit.getI32Type());
  return rows;
}

void addCopyRules(Rules &rules) {
  rules.add(lowerAsyncLoad, lowerWindowLoad, lowerAsyncStore, lowerPrefetch);
}

} // namespace tilewire::mosaic
