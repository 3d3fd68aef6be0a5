// Asynchronous copies. Each finds its elements, and tells the checker of them, when it is issued.
// It moves them only when something can wait no longer.

#include "runtime/driver/reference/step.h"

#include <algorithm>

namespace tilewire::mosaic {
namespace {

// The coordinates that a copy visits along each dimension of global memory.
using Box = std::vector<Integers>;

Box boxOf(const Step &step, std::span<const Value> indices) {
  const Integers &lengths = step.op.numbers("slice_lengths");
  Box box(indices.size());
  for (size_t axis = 0; axis < box.size(); ++axis) {
    const Type &type = *indices[axis].type;
    const Word *words = step.read(indices[axis], step.leader());
    if (lengths[axis] > kTensorColumns * kColumnBytes * 8)
      fail("out of bounds", "its slice is longer than any memory of a block");
    // Indices narrower than 32 bits are unsigned.
    for (int64_t index = 0; index < std::abs(lengths[axis]); ++index)
      box[axis].push_back(type.shape.empty() ? static_cast<int32_t>(*words) + index
                                             : static_cast<int32_t>(words[index]));
  }
  return box;
}

Integers offsetsOf(const Reference &global, const Box &box) {
  Integers offsets{global.offset};
  for (size_t axis = 0; axis < box.size(); ++axis) {
    const int64_t size = global.type->shape[axis];
    const int64_t stride = global.type->strides[axis];
    Integers longer;
    longer.reserve(offsets.size() * box[axis].size());
    for (const int64_t offset : offsets)
      for (const int64_t index : box[axis])
        longer.push_back(offset == Elements::kAbsent || index < 0 || index >= size
                             ? Elements::kAbsent
                             : offset + index * stride);
    offsets = std::move(longer);
  }
  return offsets;
}

// The copy engine stops a kernel that breaks these limits, with a bare "illegal instruction". One
// run of consecutive bytes needs no tensor map, and so has fewer limits.
void requireEngineLimits(const Reference &global, const Box &box, const Elements &shared,
                         bool isStore) {
  const Type &type = *global.type;
  const int64_t bits = type.element->storageBits;
  int64_t first = global.offset, run = 1;
  bool isOneRun = true;
  for (size_t axis = box.size(); axis-- != 0;) {
    const Integers &indices = box[axis];
    const int64_t count = std::ssize(indices), stride = type.strides[axis];
    if (count == 0)
      return;
    const bool isRange =
        indices.back() - indices[0] == count - 1 && std::ranges::is_sorted(indices);
    if (isStore && isRange && indices[0] < 0 && (count > 1 || box.size() == 1))
      fail("out of bounds", "it starts at index %ld, but TMA cannot store at a negative one",
           indices[0]);
    first += indices[0] * stride;
    if (isOneRun && isRange && (count == 1 || stride == run))
      run *= count;
    else if (isOneRun = false; stride != 1 && stride * bits % 128 != 0)
      fail("misaligned",
           "its array has a stride of %ld elements, but TMA needs a multiple of 16 bytes", stride);
  }
  if (first * bits % 128 != 0)
    fail("misaligned",
         "it starts at element %ld of its array, but TMA needs a multiple of 16 bytes", first);
  if (shared.bytes() % 16 != 0)
    fail("misaligned", "it moves %ld bytes, but TMA needs a multiple of 16", shared.bytes());
  const int64_t address = shared.base - shared.start + std::ranges::min(shared.offsets) * bits / 8;
  if (const int64_t multiple = isOneRun ? 16 : 128; address % multiple != 0)
    fail("misaligned", "it starts at byte %ld of shared memory, but TMA needs a multiple of %ld",
         address, multiple);
}

bool isByThread(const Op &op) { return op.find("tilewire.swizzle") != nullptr; }

// Code for threads has references without a swizzle, and names the swizzle in each copy.
Elements locateShared(const Step &step, Block &home, size_t operand) {
  Elements elements = locate(home, step.reference(operand));
  if (const int64_t pieces = step.op.number("tilewire.swizzle", 16) / 16; pieces > 1) {
    const int64_t bits = elements.number->storageBits, perPiece = 128 / bits;
    const int64_t first = (elements.base - elements.start) * 8 / bits;
    for (int64_t &offset : elements.offsets)
      offset = ((first + offset) ^ (first + offset) / (8 * perPiece) % pieces * perPiece) - first;
    return locate(home, step.reference(operand).pointer, *elements.number,
                  std::move(elements.offsets));
  }
  return elements;
}

// The blocks that differ from this one only along the `collective` dimensions.
std::vector<Block *> collectiveOf(const Step &step) {
  const Integers &axes = step.op.numbers("collective");
  std::vector<Block *> members;
  for (Block &other : step.cluster.blocks)
    if (std::ranges::all_of(std::array{0, 1, 2}, [&](int axis) {
          return other.inCluster[axis] == step.block.inCluster[axis] ||
                 std::ranges::count(axes, axis) != 0;
        }))
      members.push_back(&other);
  return members;
}

// `axis` does not count the dimensions that the slice drops.
void keepHalf(Box &box, const Integers &lengths, int64_t axis, int64_t half) {
  for (size_t index = 0; index < box.size(); ++index) {
    if (lengths[index] != -1 && axis-- == 0) {
      const auto first = box[index].begin() + half * lengths[index] / 2;
      box[index] = Integers(first, first + lengths[index] / 2);
    }
  }
}

struct Receiver {
  Elements target;
  Barrier *barrier;
};

// The data reaches all blocks together, as soon as the barrier of any needs it.
void startLoad(const Step &step, const Elements &source, Word fill, std::vector<Receiver> list) {
  // A GPU's tensor core is seldom two groups behind, and JAX's ragged dot relies on that. PTX does
  // not promise it, so the values are those of a GPU, and the checker reports the race.
  step.warpgroup.productReads.hurry(1);
  const auto receivers = std::make_shared<std::vector<Receiver>>(std::move(list));
  const auto move = [source, fill, receivers] {
    const Words words = receivers->empty() ? Words() : source.read(fill);
    for (const Receiver &each : std::exchange(*receivers, {}))
      each.target.write(words.data());
  };
  for (const auto &[target, barrier] : *receivers) {
    const std::shared_ptr<Flow> flow = step.startFlow();
    source.noteRead(*flow, step.op);
    step.send(target, *barrier, flow, move);
    watchEngine(step, target, true);
    target.spoil();
  }
}

void startPlainLoad(const Step &step, const Elements &source, const Elements &target) {
  Queue &queue = step.issueTo(step.warpgroup.plainCopies);
  source.noteRead(queue.flow, step.op);
  target.noteWrite(queue.flow, step.op);
  target.spoil();
  queue.add([source, target] { target.write(source.read().data()); });
}

void preparePieceCopy(Op &op, Program &) {
  if (op.operands.size() != 2)
    refuse("a `cp.async` that fills part of its piece with zeros");
}

// Each thread copies its own 4, 8 or 16 bytes.
void copyPieces(Step &step) {
  const int64_t bytes = step.op.number("size");
  for (const int thread : step.threads()) {
    const auto piece = [&](size_t operand) {
      const Word pointer = *step.in(operand, thread);
      if (Pointer::of(pointer).offset % bytes != 0)
        fail("misaligned", "thread %d copies %ld bytes at an address that is no multiple of that",
             thread, bytes);
      return locate(step.block, pointer, *Number::find("i8"), enumerateDigits(Integers{bytes, 1}));
    };
    startPlainLoad(step, piece(1), piece(0));
  }
}

void loadSlice(Step &step) {
  enum FillMode : uint8_t { Undefined, PromiseInBounds, Zeros };
  const Op &op = step.op;
  if (!isByThread(op))
    step.meetImplicitly();
  if (!step.holds(op.group(4)))
    return;
  const Elements own = locateShared(step, step.block, 1);
  const std::vector<Block *> members = collectiveOf(step);
  const int64_t count = std::ssize(members);
  const int64_t rank = std::ranges::find(members, &step.block) - members.begin();
  const Attribute *tracking = op.find("leader_tracked");
  if (tracking != nullptr && count > 2)
    fail("invalid", "`leader_tracked` is for a pair of blocks, and not for %ld", count);
  Box box = boxOf(step, op.group(3));
  if (tracking != nullptr && !tracking->numbers.empty()) {
    if (count != 2)
      fail("invalid", "a partitioned copy needs a pair of blocks along its `collective` dimension");
    keepHalf(box, op.numbers("slice_lengths"), tracking->numbers[0], rank);
  }

  Reference global = step.reference(0);
  for (const Value &pe : op.group(5))
    global = global.onPe(step.integer(pe));
  const Elements source = locate(step.block, global, offsetsOf(global, box));
  const int64_t mode = op.number("oob_fill_mode", Zeros);
  if (mode == PromiseInBounds && std::ranges::count(source.offsets, Elements::kAbsent) != 0)
    fail("broken promise", "its slice is promised to be in bounds, but leaves an array of %s",
         describe(global.type->shape).c_str());
  const Word fill = mode == Zeros ? 0 : ~Word{0};
  if (op.group(2).empty()) {
    startPlainLoad(step, source, own);
    return step.warpgroup.plainCopies.commit();
  }
  requireEngineLimits(global, box, own, false);
  if (tracking != nullptr || count == 1)
    return startLoad(step, source, fill, {{own, &step.barrier(op.operands[2], *members[0])}});

  if (std::ssize(source.offsets) % count != 0)
    fail("invalid", "%ld blocks cannot share out %zu elements", count, source.offsets.size());
  std::vector<Receiver> receivers;
  receivers.reserve(count);
  for (Block *member : members)
    receivers.push_back(
        {locateShared(step, *member, 1).part(rank, count), &step.barrier(op.operands[2], *member)});
  startLoad(step, source.part(rank, count), fill, std::move(receivers));
}

void loadWindows(Step &step) {
  const Op &op = step.op;
  step.meetImplicitly();
  if (!step.holds(op.group(5)))
    return;
  const Reference images = step.reference(0);
  const Elements target = locate(step.block, step.reference(1));
  const Integers &lower = op.numbers("window_lower_bounds");
  const Integers &upper = op.numbers("window_upper_bounds");
  const Integers &strides = op.numbers("window_strides");
  const size_t spatial = strides.size();
  const auto endOf = [&](size_t axis) { return images.type->shape[1 + axis] + upper[axis]; };

  Integers window, filter;
  for (const Value &index : op.group(3))
    window.push_back(step.integer(index));
  for (size_t axis = 0; axis < spatial; ++axis) {
    const Word offset = *step.read(op.group(4)[axis], step.leader());
    if (offset >> (16 / spatial) != 0)
      fail("invalid", "a filter offset must be from 0 to %d, not %d", (1 << (16 / spatial)) - 1,
           static_cast<int32_t>(offset));
    if (window[1 + axis] < lower[axis] || window[1 + axis] >= endOf(axis))
      fail("out of bounds", "windows start from %ld to below %ld, and not at %ld", lower[axis],
           endOf(axis), window[1 + axis]);
    filter.push_back(static_cast<int64_t>(offset));
  }

  Box pixel(spatial + 2);
  for (int64_t channel = 0; channel < step.type(1).shape.back(); ++channel)
    pixel.back().push_back(window.back() + channel);
  Integers offsets;
  while (offsets.size() < target.offsets.size()) {
    for (size_t axis = 0; axis <= spatial; ++axis)
      pixel[axis] = {window[axis] + (axis == 0 ? 0 : filter[axis - 1])};
    std::ranges::copy(offsetsOf(images, pixel), std::back_inserter(offsets));
    size_t axis = spatial;
    for (; axis != 0 && (window[axis] += strides[axis - 1]) >= endOf(axis - 1); --axis)
      window[axis] = lower[axis - 1];
    window[0] += axis == 0 ? 1 : 0;
  }
  startLoad(step, locate(step.block, images, std::move(offsets)), 0,
            {{target, &step.barrier(op.operands[2], step.block)}});
}

Combiner copyCombiner(const Op &op) {
  using enum Combiner;
  constexpr std::array kCombiners{Replace, Add, Min,         Max,         Increment, Decrement, And,
                                  Or,      Xor, UnsignedMin, UnsignedMax, Min,       Max};
  return kCombiners[op.number("reduction_op", -1) + 1];
}

// Its source is read, and its destination written, for two different waits.
void startStore(Step &step) {
  const Op &op = step.op;
  const Elements source = locateShared(step, step.block, 0);
  Reference global = step.reference(1);
  const Box box = boxOf(step, op.group(2));
  requireEngineLimits(global, box, source, true);
  const Integers offsets = offsetsOf(global, box);
  for (const Value &pe : op.group(4))
    global = global.onPe(step.integer(pe));
  std::vector<Elements> targets;
  if (op.number("is_global_broadcast") != 0)
    for (int64_t pe = 0; pe < peCount(step.cluster.launch); ++pe)
      targets.push_back(locate(step.block, global.onPe(pe), offsets));
  else
    targets.push_back(locate(step.block, global, offsets));

  Queue &reads = step.issueTo(step.warp().storeReads);
  Queue &writes = step.issueTo(step.warp().storeWrites);
  const Combiner combiner = copyCombiner(op);
  source.noteRead(reads.flow, op);
  watchEngine(step, source, false);
  step.warp().lastStore = &op;
  for (const Elements &target : targets)
    target.noteWrite(writes.flow, op, combiner);
  const auto words = std::make_shared<Words>();
  reads.add([source, words] { *words = source.read(); });
  writes.add([targets, words, combiner, &cluster = step.cluster] {
    for (const Elements &target : targets)
      target.write(words->data(), combiner);
    ++cluster.changes;
  });
}

// Groups belong to threads, and only the first of a warp ever starts a copy.
void commitStores(Step &step) {
  for (int warp = 0; warp < kWarps; ++warp) {
    if (has(step.strand.mask, warp * kLanes)) {
      step.warpgroup.warps[warp].storeReads.commit();
      step.warpgroup.warps[warp].storeWrites.commit();
    }
  }
}

void storeSlice(Step &step) {
  if (step.holds(step.op.group(3)))
    startStore(step);
  if (step.op.number("commit_group", 1) != 0)
    commitStores(step);
}

// Each thread whose predicate is true leaves the others, and makes the copy alone.
void copyByThread(Step &step) {
  const bool loads = step.op.name.ends_with("load");
  const Value predicate = step.op.group(loads ? 4 : 3)[0];
  step.agreeOn([&](int thread) { return *step.read(predicate, thread) * (thread + 1); });
  (loads ? loadSlice : storeSlice)(step);
}

void prepareSliceCopy(Op &op, Program &) {
  static const Rule kByThread{"", copyByThread};
  requireCombiner(copyCombiner(op), *op.operands[0].type->element);
  if (!isByThread(op))
    return;
  if (op.hasTiles || op.group(op.name.ends_with("load") ? 4 : 3).empty() ||
      std::ranges::count(std::array{16, 32, 64, 128}, op.number("tilewire.swizzle")) == 0)
    fail("invalid",
         "it needs a predicate, no vector of the warpgroup, and a `tilewire.swizzle` of 16, 32, "
         "64 or 128");
  op.rule = &kByThread;
}

void waitForStores(Step &step) {
  const size_t left = step.op.number("group");
  for (Warp *warp : step.warps()) {
    warp->storeReads.finishGroups(left, step.strand.flow());
    if (step.op.find("read") == nullptr)
      warp->storeWrites.finishGroups(left, step.strand.flow());
  }
}

void sendToBlock(Step &step) {
  Coordinates position = step.block.inCluster;
  position[step.op.number("cluster_dim")] = step.integer(step.op.operands[3]);
  Block &other = step.cluster.blockAt(position);
  const Elements target = locate(other, step.reference(1));
  Barrier &barrier = step.barrier(step.op.operands[2], other);
  const Word *words = step.in(0, step.leader());
  const Combiner combiner = atomicCombiner(step.op);
  step.send(
      target, barrier, step.startFlow(),
      [=, copy = Words(words, words + step.type(0).words)] { target.write(copy.data(), combiner); },
      combiner);
  step.arrive(barrier, step.strand.mask, kThreads, target.bytes());
}

// The answer is ours to define: whether a cluster was claimed, then its first block.
Elements locateAnswer(const Step &step, Block &home) {
  const Reference bytes = step.reference(0).raw();
  return locate(home, bytes.pointer + bytes.offset, *Number::find("i32"), {0, 1, 2, 3});
}

void claimCluster(Step &step) {
  step.meetImplicitly();
  if (!step.holds(std::span(step.op.operands).subspan(2)))
    return;
  Coordinates origin{};
  Words answer{step.cluster.launch.claim(origin) ? 1U : 0U};
  answer.insert(answer.end(), origin.begin(), origin.end());
  for (Block &member : step.cluster.blocks) {
    const Elements target = locateAnswer(step, member);
    step.send(target, step.barrier(step.op.operands[1], member), step.startFlow(),
              [target, answer] { target.write(answer.data()); });
  }
}

void readAnswer(Step &step) {
  const Words answer = step.load(locateAnswer(step, step.block), {step.leader()});
  if (answer[0] > 1)
    fail("missing wait", "no answer of `try_cluster_cancel` has landed here");
  for (size_t index = 0; index < 4; ++index)
    *step.write(step.op.results[index], step.leader()) = answer[(index + 1) % 4];
}

} // namespace

std::vector<Rule> copyRules() {
  return {
      {"mosaic_gpu.async_load", loadSlice, Scope::Leader, prepareSliceCopy},
      {"mosaic_gpu.async_load_im2col", loadWindows, Scope::Leader},
      {"mosaic_gpu.async_prefetch", ignore, Scope::Leader},
      {"mosaic_gpu.async_store", storeSlice, Scope::Leader, prepareSliceCopy},
      {"mosaic_gpu.async_store_smem", sendToBlock, Scope::Leader, prepareAtomicStore},
      {"mosaic_gpu.try_cluster_cancel", claimCluster, Scope::Leader},
      {"mosaic_gpu.query_cluster_cancel", readAnswer, Scope::Leader},
      {"nvvm.cp.async.bulk.commit.group", commitStores},
      {"nvvm.cp.async.bulk.wait_group", waitForStores},
      {"nvvm.cp.async.shared.global", copyPieces, Scope::Thread, preparePieceCopy},
      {"nvvm.cp.async.commit.group", [](Step &step) { step.warpgroup.plainCopies.commit(); },
       Scope::Leader},
      {"nvvm.cp.async.wait.group",
       [](Step &step) {
         step.warpgroup.plainCopies.finishGroups(step.op.number("n"), step.strand.flow());
       }},
  };
}

} // namespace tilewire::mosaic
