// Transposes square tiles in registers where their width is fixed, and with strided loads where it
// is not.

#include "compiler/Conversion/VIRToLLVM/Passes.h"
#include "compiler/Conversion/VIRToLLVM/Step.h"

#include "mlir/Dialect/MemRef/IR/MemRef.h"

using namespace mlir;

namespace tilewire {

static void repeat(ScalarBuilder &b, int64_t end, int64_t step, function_ref<void(Value)> body) {
  auto loop = scf::ForOp::create(b, b.i64(0), b.i64(end), b.i64(step));
  OpBuilder::InsertionGuard restore(b);
  b.setInsertionPointToStart(loop.getBody());
  body(loop.getInductionVar());
}

// Each round swaps the two off-diagonal blocks of every square of twice their size.
static void transposeRegisters(Lanes lanes, MutableArrayRef<Value> rows) {
  auto size = static_cast<int64_t>(rows.size());
  for (int64_t block = 1; block < size; block *= 2) {
    for (int64_t row = 0; row < size; ++row) {
      if ((row & block) != 0)
        continue;
      Value upper = rows[row];
      Value lower = rows[row + block];
      rows[row] = lanes.shuffle(upper, lower, size,
                                [&](int64_t i) { return (i & block) == 0 ? i : size + i - block; });
      rows[row + block] = lanes.shuffle(
          upper, lower, size, [&](int64_t i) { return (i & block) == 0 ? i + block : size + i; });
    }
  }
}

static void expandTranspose(vir::TransposeOp transpose, const VectorUnit &unit) {
  ScalarBuilder b(transpose);
  Type element = transpose.getElement();
  unsigned bytes = element.getIntOrFloatBitWidth() / 8;
  int64_t rows = transpose.getRowsAttr().getInt();
  int64_t columns = transpose.getColumnsAttr().getInt();
  auto place = [&](Value base, Value stride, Value row, Value column) {
    return b.advance(base, b.add(b.mul(row, b.toI64(stride)), b.mul(column, bytes)));
  };
  auto source = [&](Value row, Value column) {
    return place(transpose.getSource(), transpose.getSourceStride(), row, column);
  };
  auto target = [&](Value row, Value column) {
    return place(transpose.getTarget(), transpose.getTargetStride(), column, row);
  };

  if (unit.isScalable()) {
    repeat(b, columns, 1, [&](Value column) {
      Value from = source(b.i64(0), column);
      Value to = target(b.i64(0), column);
      auto region = vir::SetVLOp::create(b, TypeRange(), b.toIndex(b.i64(rows)), IntegerAttr());
      b.createBlock(&region.getRegion());
      Value lanes = vir::LoadOp::create(b, vir::VecType::get(element), from, ValueRange(),
                                        transpose.getSourceStride(), Value(), Value());
      vir::StoreOp::create(b, lanes, to, ValueRange(), Value(), Value(), Value());
      vir::createYield(b, b.getLoc(), {});
    });
    return transpose.erase();
  }

  int64_t tile = std::min<int64_t>(unit.bits / 8 / bytes, unit.registers / 2);
  while (rows % tile != 0 || columns % tile != 0)
    tile /= 2;
  Lanes lanes(b, unit, tile);
  repeat(b, rows, tile, [&](Value row) {
    repeat(b, columns, tile, [&](Value column) {
      SmallVector<Value, 16> vectors;
      for (int64_t i = 0; i < tile; ++i)
        vectors.push_back(
            LLVM::LoadOp::create(b, lanes.typeOf(element), source(b.add(row, i), column), bytes));
      transposeRegisters(lanes, vectors);
      for (int64_t i = 0; i < tile; ++i)
        LLVM::StoreOp::create(b, vectors[i], target(row, b.add(column, i)), bytes);
    });
  });
  transpose.erase();
}

#define GEN_PASS_DEF_EXPANDTRANSPOSE
#include "compiler/Conversion/VIRToLLVM/Passes.h.inc"

struct ExpandTranspose : impl::ExpandTransposeBase<ExpandTranspose> {
  using Base::Base;

  void runOnOperation() override {
    getOperation().walk([&](vir::TransposeOp transpose) { expandTranspose(transpose, *unit); });
  }
};

} // namespace tilewire
