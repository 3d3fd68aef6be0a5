// Operations on each element by itself. Floats are computed in double precision and rounded once.

#include "runtime/driver/reference/step.h"

#include <algorithm>
#include <bit>
#include <cmath>

namespace tilewire::mosaic {
namespace {

// The operands at one position.
struct Element {
  [[nodiscard]] int64_t sa() const { return type.toSigned(a); }
  [[nodiscard]] int64_t sb() const { return type.toSigned(b); }
  [[nodiscard]] double x() const { return type.decode(a); }
  [[nodiscard]] double y() const { return type.decode(b); }
  [[nodiscard]] Word real(double value) const { return result.encode(value); }

  // `type` is that of the first operand.
  const Number &type, &result;
  int64_t predicate;
  Word a = 0, b = 0, c = 0;
};

using Formula = Word (*)(const Element &);

void applyFormula(Step &step, Formula formula) {
  const size_t last = step.op.operands.size() - 1;
  const size_t second = std::min<size_t>(1, last);
  const int64_t words = step.resultType().words;
  // A `select` may have one condition for all elements.
  const int64_t stride = step.type(0).words == words ? 1 : 0;
  Element element{*step.type(0).element, *step.resultType().element, step.op.number("predicate")};
  const bool isReference = step.resultType().kind == ValueKind::Reference;
  const Word mask = isReference ? ~Word{0} : element.result.wrap(~Word{0});
  for (const int thread : step.threads()) {
    const Word *a = step.in(0, thread), *b = step.in(second, thread), *c = step.in(last, thread);
    Word *out = step.out(thread);
    for (int64_t index = 0; index < words; ++index) {
      element.a = a[index * stride];
      element.b = b[index];
      element.c = c[index];
      out[index] = formula(element) & mask;
    }
  }
}

#define BITS(expression)                                                                           \
  [](Step &step) { applyFormula(step, [](const Element &e) -> Word { return expression; }); }
#define REAL(expression) BITS(e.real(expression))
#define COMBINE(combiner) BITS(combine(Combiner::combiner, e.type, e.a, e.b))

// A GPU does not trap on division by zero.
__int128 quotient(__int128 a, __int128 b) { return b == 0 ? -1 : a / b; }
__int128 remainderOf(__int128 a, __int128 b) { return a - quotient(a, b) * b; }

// `direction` is 1 to round up, and -1 to round down.
Word roundedQuotient(__int128 a, __int128 b, int direction) {
  const bool moves = remainderOf(a, b) != 0 && ((a < 0) == (b < 0)) == (direction > 0);
  return quotient(a, b) + (moves ? direction : 0);
}

// eq, ne, then lt, le, gt and ge, first signed and then unsigned.
bool compareIntegers(const Element &e) {
  if (e.predicate < 2)
    return (e.a == e.b) == (e.predicate == 0);
  const bool isLess = e.predicate < 6 ? e.sa() < e.sb() : e.a < e.b;
  return e.a == e.b ? e.predicate % 2 == 1 : isLess == ((e.predicate - 2) % 4 < 2);
}

// For each predicate, whether it holds for less, equal, greater and unordered, from bit 0 up.
bool compareFloats(const Element &e) {
  constexpr std::array kTruths{0, 2, 4, 6, 1, 3, 5, 7, 10, 12, 14, 9, 11, 13, 8, 15};
  const double x = e.x(), y = e.y();
  return (kTruths[e.predicate] >> (x < y ? 0 : x == y ? 1 : x > y ? 2 : 3) & 1) != 0;
}

// As on a GPU, it saturates and a NaN gives 0.
Word toInteger(const Element &e, bool isSigned) {
  const int bits = e.result.bits - (isSigned ? 1 : 0);
  const double limit = std::ldexp(1, bits);
  const double x = std::isnan(e.x()) ? 0 : std::max(e.x(), isSigned ? -limit : 0);
  return x >= limit ? (static_cast<__int128>(1) << bits) - 1 : static_cast<__int128>(x);
}

void prepareTruncation(Op &op, Program &) {
  if (op.number("roundingmode") != 0)
    refuse("any rounding but to nearest");
}

void prepareConstant(Op &op, Program &) {
  const Type &type = *op.results[0].type;
  const Integers &numbers = op.numbers("value");
  const bool isBlank = op.find("value") == nullptr;
  if (!isBlank && numbers.size() != 1 && std::ssize(numbers) != type.words)
    refuse("a constant of this kind");
  Words words(type.words);
  for (size_t index = 0; index < words.size() && !isBlank; ++index)
    words[index] = type.element->wrap(numbers[numbers.size() == 1 ? 0 : index]);
  op.keep(std::move(words));
}

void runConstant(Step &step) {
  for (const int thread : step.threads())
    std::ranges::copy(step.op.prepared<Words>(), step.out(thread));
}

void reinterpretBits(Step &step) {
  const int from = step.type(0).element->bits;
  const Number &to = *step.resultType().element;
  for (const int thread : step.threads()) {
    const Word *in = step.in(0, thread);
    Word *out = step.out(thread);
    std::fill_n(out, step.resultType().words, 0);
    for (int64_t bit = 0; bit < step.type(0).words * from; bit += std::min(from, to.bits))
      out[bit / to.bits] |= to.wrap(in[bit / from] >> (bit % from) << (bit % to.bits));
  }
}

void prepareBitcast(Op &op, Program &) {
  if (op.operands[0].type->kind == ValueKind::Reference)
    refuse("a bitcast of a reference");
}

} // namespace

std::vector<Rule> arithmeticRules() {
  return {
      {"arith.constant llvm.mlir.constant llvm.mlir.undef llvm.mlir.poison llvm.mlir.zero",
       runConstant, Scope::Thread, prepareConstant},
      {"arith.bitcast llvm.bitcast vector.bitcast", reinterpretBits, Scope::Thread, prepareBitcast},
      {"arith.select llvm.select", BITS(e.a != 0 ? e.b : e.c)},

      {"arith.addi llvm.add", BITS(e.a + e.b)},
      {"arith.subi llvm.sub", BITS(e.a - e.b)},
      {"arith.muli llvm.mul", BITS(e.a * e.b)},
      {"arith.divui llvm.udiv", BITS(quotient(e.a, e.b))},
      {"arith.divsi llvm.sdiv", BITS(quotient(e.sa(), e.sb()))},
      {"arith.remui llvm.urem", BITS(remainderOf(e.a, e.b))},
      {"arith.remsi llvm.srem", BITS(remainderOf(e.sa(), e.sb()))},
      {"arith.ceildivui", BITS(roundedQuotient(e.a, e.b, 1))},
      {"arith.ceildivsi", BITS(roundedQuotient(e.sa(), e.sb(), 1))},
      {"arith.floordivsi", BITS(roundedQuotient(e.sa(), e.sb(), -1))},
      {"arith.andi llvm.and", BITS(e.a & e.b)},
      {"arith.ori llvm.or", BITS(e.a | e.b)},
      {"arith.xori llvm.xor", BITS(e.a ^ e.b)},
      {"arith.shli llvm.shl", BITS(e.b < 64 ? e.a << e.b : 0)},
      {"arith.shrui llvm.lshr", BITS(e.b < 64 ? e.a >> e.b : 0)},
      {"arith.shrsi llvm.ashr", BITS(e.sa() >> std::min<Word>(e.b, 63))},
      {"arith.minsi arith.minnumf", COMBINE(Min)},
      {"arith.maxsi arith.maxnumf", COMBINE(Max)},
      {"arith.minui", COMBINE(UnsignedMin)},
      {"arith.maxui", COMBINE(UnsignedMax)},
      {"arith.cmpi llvm.icmp", BITS(compareIntegers(e))},
      {"math.absi", BITS(e.sa() < 0 ? -e.a : e.a)},
      {"math.ctlz", BITS(std::countl_zero(e.a) - (64 - e.type.bits))},
      {"math.cttz", BITS(std::min(std::countr_zero(e.a), e.type.bits))},
      {"math.ctpop", BITS(std::popcount(e.a))},

      {"arith.extui arith.trunci arith.index_castui llvm.zext llvm.trunc llvm.ptrtoint "
       "llvm.inttoptr llvm.addrspacecast memref.extract_aligned_pointer_as_index",
       BITS(e.a)},
      {"arith.extsi arith.index_cast llvm.sext", BITS(e.sa())},
      {"arith.extf arith.truncf arith.sitofp", REAL(e.x()), Scope::Thread, prepareTruncation},
      {"arith.uitofp", REAL(e.a)},
      {"arith.fptosi", BITS(toInteger(e, true))},
      {"arith.fptoui", BITS(toInteger(e, false))},

      {"arith.addf", REAL(e.x() + e.y())},
      {"arith.subf", REAL(e.x() - e.y())},
      {"arith.mulf", REAL(e.x() * e.y())},
      {"arith.divf", REAL(e.x() / e.y())},
      {"arith.remf", REAL(std::fmod(e.x(), e.y()))},
      {"arith.negf", REAL(-e.x())},
      {"arith.minimumf", COMBINE(MinOrNaN)},
      {"arith.maximumf", COMBINE(MaxOrNaN)},
      {"arith.cmpf", BITS(compareFloats(e))},
      {"math.fma vector.fma", REAL(std::fma(e.x(), e.y(), e.type.decode(e.c)))},
      {"math.absf", REAL(std::fabs(e.x()))},
      {"math.copysign", REAL(std::copysign(e.x(), e.y()))},
      {"math.floor", REAL(std::floor(e.x()))},
      {"math.ceil", REAL(std::ceil(e.x()))},
      {"math.trunc", REAL(std::trunc(e.x()))},
      {"math.round", REAL(std::round(e.x()))},
      {"math.roundeven", REAL(std::nearbyint(e.x()))},
      {"math.sqrt", REAL(std::sqrt(e.x()))},
      {"math.rsqrt", REAL(1 / std::sqrt(e.x()))},
      {"math.powf", REAL(std::pow(e.x(), e.y()))},
      {"math.exp", REAL(std::exp(e.x()))},
      {"math.exp2", REAL(std::exp2(e.x()))},
      {"math.expm1", REAL(std::expm1(e.x()))},
      {"math.log", REAL(std::log(e.x()))},
      {"math.log2", REAL(std::log2(e.x()))},
      {"math.log1p", REAL(std::log1p(e.x()))},
      {"math.sin", REAL(std::sin(e.x()))},
      {"math.cos", REAL(std::cos(e.x()))},
      {"math.tanh", REAL(std::tanh(e.x()))},
      {"math.erf", REAL(std::erf(e.x()))},
      {"math.atan2", REAL(std::atan2(e.x(), e.y()))},
  };
}

#undef BITS
#undef REAL
#undef COMBINE

} // namespace tilewire::mosaic
