// Operations that move a vector's elements about, or reduce them. Most are a list of picks from the
// operands' words, laid end to end, which is made when the program is loaded.

#include "runtime/driver/reference/step.h"

#include <algorithm>
#include <numeric>

namespace tilewire::mosaic {
namespace {

Integers countFrom(int64_t first, int64_t count) {
  Integers numbers(count);
  std::iota(numbers.begin(), numbers.end(), first);
  return numbers;
}

const Type &operandType(const Op &op, size_t index) { return *op.operands[index].type; }

void gatherWords(Step &step, int thread, size_t operands, const Integers &picks) {
  Words joined;
  for (size_t index = 0; index < operands && operands > 1; ++index)
    joined.insert(joined.end(), step.in(index, thread),
                  step.in(index, thread) + step.type(index).words);
  const Word *all = operands > 1 ? joined.data() : step.in(0, thread);
  const int64_t *pick = picks.data();
  for (const Value &result : step.op.results)
    for (Word &word : std::span(step.write(result, thread), result.type->words))
      word = all[*pick++];
}

void runPicks(Step &step) {
  const Op &op = step.op;
  const auto isTile = [](Value value) { return value.type->kind == ValueKind::Tile; };
  const auto isPending = [&](Value value) { return step.tile(value)->settle() != nullptr; };
  if (op.results.size() == 1 && isTile(op.results[0]) && std::ranges::all_of(op.operands, isTile) &&
      std::ranges::any_of(op.operands, isPending)) {
    Tile &result = *step.tile(op.results[0]);
    result.picks = &op.prepared<Integers>();
    for (const Value &operand : op.operands)
      result.sources.push_back(step.tile(operand));
    return;
  }
  for (const int thread : step.threads())
    gatherWords(step, thread, op.operands.size(), op.prepared<Integers>());
}

void pickInOrder(Op &op, Program &) {
  int64_t words = 0;
  for (const Value &result : op.results)
    words += result.type->words;
  op.keep(countFrom(0, words));
}

// Dimension `i` of the operand becomes `places[i]`. By default they go last.
void pickBroadcast(Op &op, Program &) {
  const Integers &from = operandType(op, 0).shape;
  const Integers &to = op.results[0].type->shape;
  const Integers places = op.find("broadcast_dimensions") != nullptr
                              ? op.numbers("broadcast_dimensions")
                              : countFrom(std::ssize(to) - std::ssize(from), std::ssize(from));
  const Integers own = rowMajorStrides(from);
  Integers strides(to.size());
  for (size_t axis = 0; axis < from.size(); ++axis)
    strides[places[axis]] = from[axis] == 1 ? 0 : own[axis];
  op.keep(enumerate(to, strides));
}

void pickTransposed(Op &op, Program &) {
  const Integers own = rowMajorStrides(operandType(op, 0).shape);
  Integers strides;
  for (const int64_t axis : op.numbers("permutation"))
    strides.push_back(own[axis]);
  op.keep(enumerate(op.results[0].type->shape, strides));
}

// Where the elements of `part` lie in `whole`, whose last dimensions are the part's.
Integers placesOfSlice(const Op &op, Shape part, Shape whole) {
  const Integers strides = rowMajorStrides(whole);
  const Integers &offsets = op.numbers("offsets");
  return enumerate(part, Shape(strides).last(part.size()),
                   std::inner_product(offsets.begin(), offsets.end(), strides.begin(), int64_t{0}));
}

void pickSlice(Op &op, Program &) {
  op.keep(placesOfSlice(op, op.results[0].type->shape, operandType(op, 0).shape));
}

// `places` are those of operand `part` in the other one of the first two.
Integers picksOfInsertion(const Op &op, size_t part, const Integers &places) {
  const int64_t first = operandType(op, 0).words;
  Integers picks = countFrom(part == 0 ? first : 0, op.results[0].type->words);
  int64_t next = part == 0 ? 0 : first;
  for (const int64_t place : places)
    picks[place] = next++;
  return picks;
}

void pickInsertedSlice(Op &op, Program &) {
  op.keep(picksOfInsertion(op, 0,
                           placesOfSlice(op, operandType(op, 0).shape, operandType(op, 1).shape)));
}

void pickMember(Op &op, Program &) {
  op.keep(countFrom(op.number("word"), op.results[0].type->words));
}

void pickInsertedMember(Op &op, Program &) {
  op.keep(picksOfInsertion(op, 1, countFrom(op.number("word"), operandType(op, 1).words)));
}

void pickJoined(Op &op, Program &) {
  const int64_t rounds = product(Shape(op.results[0].type->shape).first(op.number("dimension")));
  Integers picks;
  for (int64_t round = 0; round < rounds; ++round) {
    int64_t first = 0;
    for (const Value &part : op.operands) {
      const int64_t run = part.type->words / rounds;
      for (int64_t index = 0; index < run; ++index)
        picks.push_back(first + round * run + index);
      first += part.type->words;
    }
  }
  op.keep(std::move(picks));
}

// A negative entry asks for any value.
void pickShuffled(Op &op, Program &) {
  const int64_t row = op.results[0].type->words / std::ssize(op.numbers("mask"));
  Integers picks;
  for (const int64_t entry : op.numbers("mask"))
    for (int64_t index = 0; index < row; ++index)
      picks.push_back(std::max<int64_t>(entry, 0) * row + index);
  op.keep(std::move(picks));
}

void pickInterleaved(Op &op, Program &) {
  const int64_t words = operandType(op, 0).words;
  op.keep(enumerateDigits(Integers{words, 1, 2, words}));
}

void pickDeinterleaved(Op &op, Program &) {
  op.keep(enumerateDigits(Integers{2, 1, op.results[0].type->words, 2}));
}

// The first word at a position in operand `whole`. The parts that are not constant follow the
// first `vectors` operands.
int64_t positionIn(const Step &step, int thread, size_t whole, size_t vectors) {
  const Attribute *fixed = step.op.find("static_position");
  const Integers &shape = step.type(whole).shape;
  int64_t word = 0;
  size_t axis = 0;
  for (int64_t index : fixed != nullptr ? fixed->numbers : Integers{kDynamic}) {
    if (index == kDynamic)
      index = step.integer(step.op.operands[vectors++], thread);
    if (index < 0 || index >= shape[axis])
      fail("out of bounds", "a dimension of %ld has no index %ld", shape[axis], index);
    word += index * product(Shape(shape).subspan(++axis));
  }
  return word;
}

void extractElements(Step &step) {
  for (const int thread : step.threads())
    std::copy_n(step.in(0, thread) + positionIn(step, thread, 0, 1), step.resultType().words,
                step.out(thread));
}

void insertElements(Step &step) {
  const size_t part = step.op.name == "vector.insert" ? 0 : 1;
  for (const int thread : step.threads()) {
    std::copy_n(step.in(1 - part, thread), step.resultType().words, step.out(thread));
    std::copy_n(step.in(part, thread), step.type(part).words,
                step.out(thread) + positionIn(step, thread, 1 - part, 2));
  }
}

void runIota(Step &step) {
  const Type &type = step.resultType();
  Integers strides(type.shape.size());
  strides[step.op.number("dimension")] = 1;
  std::ranges::transform(enumerate(type.shape, strides), step.out(step.leader()),
                         [&](int64_t index) { return type.element->encode(index); });
}

struct Reduction {
  Combiner combiner;
  // Where each element of the operand goes.
  Integers targets;
};

void prepareReduction(Op &op, Program &) {
  using enum Combiner;
  static const std::map<std::string_view, Combiner> kKinds{
      {"add", Add},           {"mul", Multiply},      {"minsi", Min},   {"maxsi", Max},
      {"minui", UnsignedMin}, {"maxui", UnsignedMax}, {"minnumf", Min}, {"maxnumf", Max},
      {"minimumf", MinOrNaN}, {"maximumf", MaxOrNaN}, {"and", And},     {"or", Or},
      {"xor", Xor},
  };
  const Integers &shape = operandType(op, 0).shape;
  const Integers &reduced = op.numbers("reduction_dims");
  Integers strides(shape.size());
  int64_t stride = 1;
  for (int64_t axis = std::ssize(shape); op.name != "vector.reduction" && axis-- != 0;)
    if (std::ranges::count(reduced, axis) == 0)
      strides[axis] = std::exchange(stride, stride * shape[axis]);
  op.keep(Reduction{kKinds.at(op.text("kind")), enumerate(shape, strides)});
}

// A GPU sums as a tree, so a chain of narrow floats would lose far more than it does.
void runReduction(Step &step) {
  const auto &[combiner, targets] = step.op.prepared<Reduction>();
  const Number &number = *step.resultType().element;
  const Number &wide = number.isFloat() ? *Number::find("f64") : number;
  const auto convert = [](Word word, const Number &from, const Number &to) {
    return &from == &to ? word : to.encode(from.decode(word));
  };
  const int64_t words = step.resultType().words;
  for (const int thread : step.threads()) {
    Word *out = step.out(thread);
    std::vector<bool> isStarted(words);
    const auto add = [&](int64_t target, Word word) {
      out[target] = combine(isStarted[target] ? combiner : Combiner::Replace, wide, out[target],
                            convert(word, number, wide));
      isStarted[target] = true;
    };
    const Word *in = step.in(0, thread);
    for (const int64_t target : targets)
      add(target, *in++);
    for (int64_t target = 0; target < words; ++target) {
      if (step.op.operands.size() > 1)
        add(target, step.in(1, thread)[target]);
      out[target] = convert(out[target], wide, number);
    }
  }
}

} // namespace

std::vector<Rule> vectorRules() {
  return {
      {"vector.shape_cast vector.from_elements vector.to_elements", runPicks, Scope::Thread,
       pickInOrder},
      {"vector.broadcast mosaic_gpu.broadcast_in_dim", runPicks, Scope::Thread, pickBroadcast},
      {"vector.transpose", runPicks, Scope::Thread, pickTransposed},
      {"vector.extract_strided_slice", runPicks, Scope::Thread, pickSlice},
      {"vector.insert_strided_slice", runPicks, Scope::Thread, pickInsertedSlice},
      {"vector.shuffle llvm.shufflevector", runPicks, Scope::Thread, pickShuffled},
      {"vector.interleave", runPicks, Scope::Thread, pickInterleaved},
      {"vector.deinterleave", runPicks, Scope::Thread, pickDeinterleaved},
      {"llvm.extractvalue", runPicks, Scope::Thread, pickMember},
      {"llvm.insertvalue", runPicks, Scope::Thread, pickInsertedMember},
      {"mosaic_gpu.vector_concat", runPicks, Scope::Thread, pickJoined},
      {"vector.extract llvm.extractelement", extractElements},
      {"vector.insert llvm.insertelement", insertElements},
      {"mosaic_gpu.broadcasted_iota", runIota},
      {"vector.reduction vector.multi_reduction", runReduction, Scope::Thread, prepareReduction},
  };
}

} // namespace tilewire::mosaic
