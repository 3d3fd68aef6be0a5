// Operations that make references and pointers, and the casts between all kinds of values.

#include "runtime/driver/reference/step.h"

#include <algorithm>

namespace tilewire::mosaic {
namespace {

void preparePlacement(Op &op, Program &) {
  if (op.find("placement0") != nullptr)
    op.keep(Placement(op.numbers("placement0"), *op.results[0].type));
}

const Placement *placementOf(const Op &op) {
  return op.preparation != nullptr ? &op.prepared<Placement>() : nullptr;
}

void sliceShared(Step &step) {
  const Placement *placement = placementOf(step.op);
  step.assign(step.op.results[0],
              {placement != nullptr ? static_cast<Word>(placement->address) : 0, 0, placement, {}});
}

void viewBytes(Step &step) {
  for (const int thread : step.threads()) {
    const Reference bytes = step.reference(step.op.operands[0], thread).raw();
    step.assign(step.op.results[0], thread,
                {bytes.pointer + bytes.offset + *step.in(1, thread), 0, placementOf(step.op), {}});
  }
}

void prepareLocal(Op &op, Program &program) {
  constexpr int64_t kMostLocalBytes = 512 * 1024, kAlignment = 16;
  const Type &type = *op.results[0].type;
  int64_t bits = type.element->storageBits;
  for (const int64_t size : type.shape)
    bits = std::min(bits * std::clamp<int64_t>(size, 0, 8 * kMostLocalBytes), 16 * kMostLocalBytes);
  op.keep(program.localBytes);
  program.localBytes += (bits / 8 + kAlignment) / kAlignment * kAlignment;
  if (!op.operands.empty() || op.find("has_space") != nullptr)
    refuse("a `memref.alloca` of dynamic size or in a memory space. Use `alloc_smem`.");
  if (program.localBytes > kMostLocalBytes)
    fail("invalid", "a thread has at most %ld bytes of its own", kMostLocalBytes);
}

void allocateLocal(Step &step) {
  for (const int thread : step.threads()) {
    const int64_t first = step.threadInBlock(thread) * step.cluster.launch.program.localBytes;
    const Pointer pointer{Pointer::Local, 0, first + step.op.prepared<int64_t>()};
    step.assign(step.op.results[0], thread, {pointer.word(), 0, nullptr, {}});
  }
}

// A view may lie outside its buffer for as long as nothing uses it.
void takeSubview(Step &step) {
  const Integers &offsets = step.op.numbers("static_offsets");
  const bool replaces = step.op.name == "memref.reinterpret_cast";
  for (const int thread : step.threads()) {
    Reference view = step.reference(step.op.operands[0], thread);
    Word sum = replaces ? 0 : view.offset;
    const Value *dynamic = step.op.operands.data() + 1;
    for (size_t axis = 0; axis < offsets.size(); ++axis)
      sum += (offsets[axis] == kDynamic ? *step.read(*dynamic++, thread) : offsets[axis]) *
             (replaces ? 1 : view.type->strides[axis]);
    view.offset = static_cast<int64_t>(sum);
    step.assign(step.op.results[0], thread, view);
  }
}

void viewOtherBlock(Step &step) {
  for (const int thread : step.threads()) {
    Coordinates position = step.block.inCluster;
    for (int axis = 0; axis < 3; ++axis)
      for (const Value &index : step.op.group(1 + axis))
        position[axis] = step.integer(index, thread);
    Reference view = step.reference(step.op.operands[0], thread);
    view.pointer = pointerInBlock(view.pointer, step.cluster.blockAt(position));
    step.assign(step.op.results[0], thread, view);
  }
}

void extractMetadata(Step &step) {
  const Type &type = step.type(0);
  for (const int thread : step.threads()) {
    const Reference whole = step.reference(step.op.operands[0], thread).raw();
    const Value *result = step.op.results.data();
    step.assign(*result++, thread, {whole.pointer, 0, nullptr, {}});
    for (const Integers &list : {Integers{whole.offset}, type.shape, type.strides})
      for (const int64_t number : list)
        *step.write(*result++, thread) = number;
  }
}

void prepareElementPointer(Op &op, Program &) {
  if (op.numbers("rawConstantIndices").size() != 1 || !op.results[0].type->shape.empty())
    refuse("a `getelementptr` of anything but one pointer and one index");
}

void advancePointer(Step &step) {
  const Word bytes = step.op.number("element_bytes");
  const int64_t constant = step.op.number("rawConstantIndices");
  for (const int thread : step.threads())
    *step.out(thread) =
        *step.in(0, thread) +
        bytes *
            (step.op.operands.size() > 1 ? step.integer(step.op.operands[1], thread) : constant);
}

// LLVM's descriptor of a memref is two pointers, an offset, the sizes and the strides.
bool isDescriptor(const Type &type, const Type &memref) {
  return type.kind == ValueKind::Thread && type.shape.empty() &&
         type.words == 3 + 2 * std::ssize(memref.shape);
}

bool isAddress(const Type &type) {
  return type.kind == ValueKind::Thread && type.words == 1 && type.element->bits == 64;
}

void prepareCast(Op &op, Program &) {
  if (op.operands.empty())
    refuse("a cast of nothing");
  if (op.find("fragments") != nullptr) {
    const bool splits = op.operands[0].type->kind == ValueKind::Tile;
    const Type &tile = *(splits ? op.operands : op.results)[0].type;
    int64_t words = 0;
    for (const Value &part : splits ? op.results : op.operands) {
      if (part.type->kind != ValueKind::Thread || part.type->element != tile.element)
        fail("invalid", "a register must hold elements of type %s",
             std::string(tile.element->name).c_str());
      words += part.type->words;
    }
    op.keep(enumerateDigits(op.numbers("fragments")));
    if (const int64_t wanted = std::ssize(op.prepared<Integers>()) / kThreads; words != wanted)
      fail("invalid", "its layout gives each thread %ld elements, and not %ld", wanted, words);
    return;
  }
  if (op.operands.size() != 1 || op.results.size() != 1)
    refuse("a cast of several values that has no `layout`");
  const Type *from = op.operands[0].type;
  const Type *to = op.results[0].type;
  if (to->kind == ValueKind::Reference)
    std::swap(from, to);
  if (from->kind == ValueKind::Reference
          ? to->kind != ValueKind::Reference && !isAddress(*to) && !isDescriptor(*to, *from)
          : from->kind != to->kind || from->words != to->words || from->element != to->element)
    refuse("a cast between these types");
}

void splitIntoRegisters(Step &step) {
  const Word *tile = step.in(0, 0);
  const int64_t *place = step.op.prepared<Integers>().data();
  for (const int thread : step.threads())
    for (const Value &part : step.op.results)
      for (Word &word : std::span(step.write(part, thread), part.type->words))
        word = tile[*place++];
}

// Only a splat layout leaves elements out, and they all equal the first.
void joinRegisters(Step &step) {
  Words tile(step.resultType().words, *step.in(0, 0));
  const int64_t *place = step.op.prepared<Integers>().data();
  for (const int thread : step.threads())
    for (const Value &part : step.op.operands)
      for (const Word word : std::span(step.read(part, thread), part.type->words))
        tile[*place++] = word;
  step.tile(step.op.results[0]) = std::make_shared<Tile>(Tile{std::move(tile)});
}

void castReference(Step &step, int thread) {
  const Type &from = step.type(0);
  const Type &to = step.resultType();
  const Word *in = step.in(0, thread);
  if (from.kind != ValueKind::Reference)
    return step.assign(step.op.results[0], thread,
                       isAddress(from)
                           ? Reference{in[0], 0, nullptr, {}}
                           : Reference{in[1], static_cast<int64_t>(in[2]), nullptr, {}});
  const Reference given = step.reference(step.op.operands[0], thread);
  if (to.kind == ValueKind::Reference)
    return step.assign(step.op.results[0], thread, to.shape == from.shape ? given : given.raw());
  const Reference raw = given.raw();
  Word *out = step.out(thread);
  if (isAddress(to)) {
    *out = raw.pointer + static_cast<Word>(raw.offset) * from.element->storageBits / 8;
    return;
  }
  out[0] = out[1] = raw.pointer;
  out[2] = raw.offset;
  std::ranges::copy(from.strides, std::ranges::copy(from.shape, out + 3).out);
}

void runCast(Step &step) {
  if (step.op.preparation != nullptr)
    return step.type(0).kind == ValueKind::Tile ? splitIntoRegisters(step) : joinRegisters(step);
  if (step.type(0).kind != ValueKind::Reference && step.resultType().kind != ValueKind::Reference)
    return forward(step);
  for (const int thread : step.threads())
    castReference(step, thread);
}

} // namespace

std::vector<Rule> referenceRules() {
  return {
      {"mosaic_gpu.slice_smem mosaic_gpu.alloc_smem gpu.dynamic_shared_memory", sliceShared,
       Scope::Thread, preparePlacement},
      {"memref.view", viewBytes, Scope::Thread, preparePlacement},
      {"memref.alloca", allocateLocal, Scope::Thread, prepareLocal},
      {"memref.subview memref.reinterpret_cast", takeSubview},
      {"memref.cast memref.transpose memref.expand_shape memref.collapse_shape "
       "memref.memory_space_cast memref.assume_alignment mosaic_gpu.with_transforms "
       "mosaic_gpu.reinterpret_cast mosaic_gpu.tmem_layout_cast",
       forward, Scope::Passing},
      {"mosaic_gpu.get_cluster_ref", viewOtherBlock},
      {"memref.extract_strided_metadata", extractMetadata},
      {"llvm.getelementptr", advancePointer, Scope::Thread, prepareElementPointer},
      {"builtin.unrealized_conversion_cast", runCast, Scope::Passing, prepareCast},
  };
}

} // namespace tilewire::mosaic
