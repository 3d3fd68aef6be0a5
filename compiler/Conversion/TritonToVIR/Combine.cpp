// Reductions and scans, with their producers fused in.

#include "compiler/Conversion/TritonToVIR/Lowering.h"
#include "compiler/Dialect/VIR/IR/Combiner.h"
#include "compiler/Dialect/VIR/IR/VIR.h"

using namespace mlir;

namespace tilewire {

static bool isVectorizable(Region &region) {
  return llvm::all_of(region.front().without_terminator(), [](Operation &op) {
    return isa<arith::ConstantOp>(op) || isElementwise(&op);
  });
}

namespace {

class Combination {
public:
  Combination(Tensors &tensors, Operation *op, uint32_t axis)
      : tensors(tensors), op(op), axis(static_cast<int>(axis)),
        size(shapeOf(op->getOperand(0))[axis]), combiner(vir::Combiner::find(op->getRegion(0))),
        b(op), nest(tensors, b), rebinding(tensors) {}

  Values reduce() {
    Value source = op->getOperand(0);
    bool stores = tensors.plan.isStored(source) && !tensors.bindingOf(source);
    if (stores) {
      tensors.current = source.getDefiningOp();
      copy = destinationOf(tensors, b, source, axis, source);
    }
    chooseLanes(stores ? dimBit(axis) : ~0U);
    Terms terms;
    for (auto [bound, dim] : tensors.demand.boundsOf(op->getResult(0), op))
      terms.push_back({bound, dim < axis ? dim : dim + 1});
    if (stores)
      terms = tensors.demand.boundsOf(source, op);
    if (isTensor(op->getResult(0)))
      allocateResults(laneDim == axis ? kNoDim : laneDim - (laneDim > axis ? 1 : 0));
    Values scalars;
    alongAxis(boxOf(b, shapeOf(op->getOperand(0)), terms), [&](Index index) {
      scalars = laneDim != axis ? inOrder(index, false, [](const Index &, ValueRange) {})
                : combiner      ? Values{reduceLanes(index)}
                                : byHalves(index);
      index.erase(index.begin() + axis);
      writeResults(index, scalars);
    });
    if (copy)
      tensors.bindings[source] = {*copy};
    return results.empty() ? scalars : Values();
  }

  void scan(bool reverse) {
    bool inRegisters = combiner && !reverse && !tensors.unit.isScalable();
    chooseLanes(inRegisters ? ~0U : ~dimBit(axis));
    allocateResults(laneDim);
    alongAxis(boxOf(b, shapeOf(op->getOperand(0))), [&](Index index) {
      if (laneDim != axis) {
        inOrder(index, reverse, [&](const Index &at, ValueRange sums) { writeResults(at, sums); });
        return;
      }
      nest.lanes(whole(), [&](const Axis *lanes) {
        index[axis] = lanes;
        Value input = nest.toVector(elements(index).front());
        writeResults(index, vir::ScanOp::create(b, input, combiner->kind).getResult());
      });
    });
  }

private:
  void chooseLanes(uint32_t candidates) {
    if (isVectorizable(op->getRegion(0)))
      laneDim = tensors.chooseLaneDim(op->getOperands(), candidates);
    rebinding.transposeFor(b, op->getOperands(), laneDim);
  }

  void allocateResults(int resultLaneDim) {
    for (Value result : op->getResults())
      results.push_back(tensors.allocate(b, result, resultLaneDim));
  }

  void writeResults(const Index &index, ValueRange values) {
    for (auto [view, value] : llvm::zip(results, values))
      nest.write(view, index, value);
  }

  // Visits each line of elements along the axis, or each vector of such lines.
  void alongAxis(Box box, function_ref<void(const Index &)> body) {
    box[axis] = {b.i64(0), b.i64(1), {}};
    nest.forEach(box, laneDim == axis ? kNoDim : laneDim, body);
  }

  Range whole() { return {b.i64(0), b.i64(size), {}}; }

  Values elements(const Index &index) {
    return llvm::map_to_vector<4>(op->getOperands(),
                                  [&](Value source) { return nest.element(source, index); });
  }

  Values combine(Values lhs, ValueRange rhs) {
    llvm::append_range(lhs, rhs);
    return nest.applyRegion(op->getRegion(0), lhs);
  }

  Value identity() {
    return b.constant(combiner->identityOf(getElementTypeOrSelf(op->getOperand(0))));
  }

  // Combines one element after another, and shows `visit` each partial result.
  Values inOrder(Index index, bool reverse, function_ref<void(const Index &, ValueRange)> visit) {
    auto widen = [&](Values values) {
      for (Value &value : values)
        value = laneDim == kNoDim ? value : nest.toVector(value);
      return values;
    };
    index[axis] = reverse ? nest.at(b.i64(size - 1)) : nullptr;
    Values first = widen(combiner ? Values{identity()} : elements(index));
    if (!combiner)
      visit(index, first);
    Range rest{b.i64(combiner ? 0 : 1), b.i64(size), {}};
    return nest.loop(rest, 1, first, [&](const Axis *step, ValueRange sums) {
      index[axis] = reverse ? nest.at(b.sub(b.i64(size - 1), step->offset)) : step;
      Values next = widen(combine(sums, elements(index)));
      visit(index, next);
      return next;
    });
  }

  // Padding is one value repeated, so its share of a sum or a maximum needs no loop.
  Value reduceLanes(Index index) {
    Value source = op->getOperand(0);
    Type type = getElementTypeOrSelf(source);
    bool adds = combiner->kind == "add";
    const Bound *padding = adds || combiner->idempotent ? tensors.paddingOf(source, axis) : nullptr;
    Range range = padding ? Range{b.i64(0), padding->limit, {padding}} : whole();
    Value start = identity();
    Values total = nest.lanes(range, type, 0, [&](const Axis *lanes) {
      index[axis] = lanes;
      Value input = nest.toVector(nest.element(source, index));
      if (copy)
        nest.write(*copy, index, input);
      return Values{vir::ReduceOp::create(b, type, input, start, combiner->kind)};
    });
    if (!padding)
      return total.front();
    Range rest{padding->limit, b.i64(size), {}};
    total = nest.loop(rest, size, total, [&](const Axis *first, ValueRange sum) {
      index[axis] = first;
      Value share = nest.element(source, index);
      if (copy)
        nest.lanes(rest, [&](const Axis *lanes) {
          index[axis] = lanes;
          nest.write(*copy, index, share);
        });
      Value count = b.sub(rest.end, rest.begin);
      if (adds && combiner->isFloat)
        share = arith::MulFOp::create(b, share, arith::SIToFPOp::create(b, type, count));
      else if (adds)
        share = b.mul(share, b.resize(count, type));
      return combine(sum, share);
    });
    return total.front();
  }

  // An arbitrary combiner has no identity to fill idle lanes with. Folding the upper half of a
  // line onto the lower half needs none.
  Values byHalves(Index index) {
    SmallVector<View, 2> lines;
    for (Value source : op->getOperands())
      lines.push_back(View::allocate(b, size, getElementTypeOrSelf(source), 0));
    auto read = [&](const Axis *at) {
      return llvm::map_to_vector<4>(lines, [&](const View &line) { return nest.read(line, {at}); });
    };
    auto write = [&](const Axis *at, ValueRange values) {
      for (auto [line, value] : llvm::zip(lines, values))
        nest.write(line, {at}, value);
    };
    nest.lanes(whole(), [&](const Axis *lanes) {
      index[axis] = lanes;
      write(lanes, elements(index));
    });
    Range folds{b.i64(0), b.i64(llvm::Log2_64_Ceil(size)), {}};
    nest.loop(folds, 1, b.i64(size), [&](const Axis *, ValueRange length) {
      Value folded = arith::ShRUIOp::create(b, length.front(), b.i64(1));
      Value kept = b.sub(length.front(), folded);
      nest.lanes({b.i64(0), folded, {}}, [&](const Axis *lanes) {
        Values lower = read(lanes);
        write(lanes, combine(lower, read(nest.at(kept, /*hasLanes=*/true))));
      });
      return Values{kept};
    });
    return read(nullptr);
  }

  Tensors &tensors;
  Operation *op;
  int axis;
  int64_t size;
  const vir::Combiner *combiner;
  ScalarBuilder b;
  Nest nest;
  Rebinding rebinding;
  int laneDim = kNoDim;
  SmallVector<View, 2> results;
  std::optional<View> copy; // Where the operand is stored on the way.
};

} // namespace

void hoistReductions(tt::FuncOp kernel) {
  SmallVector<tt::ReduceOp> reductions;
  kernel.walk([&](tt::ReduceOp reduce) { reductions.push_back(reduce); });
  for (tt::ReduceOp reduce : reductions) {
    Operation *producer = reduce->getOperand(0).getDefiningOp();
    if (producer && producer->getBlock() == reduce->getBlock() &&
        vir::Combiner::find(reduce.getCombineOp()))
      reduce->moveAfter(producer);
  }
}

bool isStoredByReduction(const Tensors &tensors, Value value) {
  Operation *op = value.getDefiningOp();
  if (!tensors.plan.isStored(value) || !isElementwise(op))
    return false;
  auto reduce = dyn_cast<tt::ReduceOp>(op->getNextNode());
  // Every dimension must be stored in full, since the reduction visits them all.
  return reduce && reduce->getOperand(0) == value && vir::Combiner::find(reduce.getCombineOp()) &&
         llvm::popcount(tensors.variation.dims(value)) == rankOf(value) &&
         tensors.chooseLaneDim(value, ~0U) == static_cast<int>(reduce.getAxis());
}

Values lowerReduce(Tensors &tensors, tt::ReduceOp reduce) {
  return Combination(tensors, reduce, reduce.getAxis()).reduce();
}

void lowerScan(Tensors &tensors, tt::ScanOp scan) {
  Combination(tensors, scan, scan.getAxis()).scan(scan.getReverse());
}

} // namespace tilewire
