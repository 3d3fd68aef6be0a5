#include "compiler/Target/MosaicPTX/Traps.h"

#include "compiler/Target/MosaicPTX/Lowering.h"

#include "mlir/Dialect/Utils/StaticValueUtils.h"

using namespace mlir;

namespace tilewire::mosaic::ptx {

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
void enforceLimits(Lowering &lowering, Operation *op, ArrayRef<Limit> limits) {
  using enum LLVM::ICmpPredicate;
  Emitter &emit = lowering.emit;
  for (const Limit &limit : limits) {
    if (getConstantIntValue(limit.value))
      continue;
    const Value value = lowering.scalar(limit.value);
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
      trapIf(lowering, op, isBroken, value, limit.complaint);
  }
}

// A call, as of CUDA's `assert`, would make ptxas serialise `wgmma` and ignore `setmaxnreg`. One
// store holds both numbers, since several threads may fail at once.
void trapIf(Lowering &lowering, Operation *op, Value isBroken, Value value,
            const std::string &complaint) {
  Emitter &emit = lowering.emit;
  const std::string place = placeOf(op->getLoc());
  emit.when(isBroken, [&] {
    const Value number = emit.add(lowering.given(Given::FirstTrap), std::ssize(lowering.traps));
    emit.assemble(
        "st.volatile.global.b64 [$0], $1;\nfence.sc.sys;\ntrap;",
        {lowering.given(Given::TrapRecord), emit.pack({value, number}, emit.getI64Type())});
  });
  lowering.traps.push_back(
      (place + (place.empty() ? "'" : ": '") + op->getName().getStringRef() + "' " + complaint)
          .str());
}

} // namespace tilewire::mosaic::ptx
