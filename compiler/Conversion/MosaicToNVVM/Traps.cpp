// Limits that the hardware sets on an operand. What the compiler cannot settle, the kernel tests.
// One that is broken leaves its number and the value in the host's memory, and traps.

#include "compiler/Conversion/MosaicToNVVM/Emitter.h"

#include "mlir/Dialect/Utils/StaticValueUtils.h"

using namespace mlir;

namespace tilewire::mosaic {

LogicalResult verifyLimits(Operation *op, ArrayRef<Limit> limits) {
  for (const Limit &limit : limits) {
    const std::optional<int64_t> value = getConstantIntValue(limit.value);
    if (value && (*value < limit.least || *value > limit.most || *value % limit.multiple != 0)) {
      const auto [before, after] = StringRef(limit.complaint).split("{}");
      return op->emitOpError() << before << *value << after;
    }
  }
  return success();
}

// LLVM removes the tests that it can settle, as for an index that counts up from zero.
void enforceLimits(Emitter &emit, Operation *op, ArrayRef<Limit> limits) {
  using enum LLVM::ICmpPredicate;
  for (const Limit &limit : limits) {
    if (getConstantIntValue(limit.value))
      continue;
    const Value value = emit.scalar(limit.value);
    Value isBroken;
    const auto add = [&](LLVM::ICmpPredicate predicate, Value left, int64_t right) {
      const Value test = emit.make<LLVM::ICmpOp>(predicate, left, emit.i32(right));
      isBroken = isBroken ? emit.make<LLVM::OrOp>(isBroken, test) : test;
    };
    if (limit.least > INT32_MIN)
      add(slt, value, limit.least);
    if (limit.most < INT32_MAX)
      add(sgt, value, limit.most);
    if (knownMultiple(limit.value) % limit.multiple != 0)
      add(ne, emit.masked(value, limit.multiple - 1), 0);
    if (isBroken)
      trapIf(emit, op, isBroken, value, limit.complaint);
  }
}

// A call, as of CUDA's `assert`, would make ptxas serialise `wgmma` and ignore `setmaxnreg`. A
// `trap` beside a running product serialises too, but `brkpt` does not, and with no debugger it
// ends the kernel. One store holds both numbers, since several threads may fail at once.
void trapIf(Emitter &emit, Operation *op, Value isBroken, Value value,
            const std::string &complaint) {
  const std::string place = placeOf(op->getLoc());
  emit.when(isBroken, [&] {
    const Value number = emit.add(emit.given(Given::FirstTrap), std::ssize(emit.traps));
    emit.assemble("st.volatile.global.b64 [$0], $1;\nfence.sc.sys;\nbrkpt;",
                  {emit.given(Given::TrapRecord), emit.pack({value, number}, emit.getI64Type())});
  });
  emit.traps.push_back(emit.getStringAttr(place + (place.empty() ? "'" : ": '") +
                                          op->getName().getStringRef() + "' " + complaint));
}

} // namespace tilewire::mosaic
