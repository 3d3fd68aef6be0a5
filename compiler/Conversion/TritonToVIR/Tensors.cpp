#include "compiler/Conversion/TritonToVIR/Tensors.h"

using namespace mlir;

namespace tilewire {

View Tensors::allocate(ScalarBuilder &builder, Value value, int laneDim) {
  View view = View::allocate(builder, shapeOf(value), getElementTypeOrSelf(value), laneDim);
  bindings[value] = {view};
  return view;
}

SmallVector<Leaf> Tensors::leavesOf(ValueRange values, int laneDim) const {
  SmallVector<Leaf> leaves;
  SmallVector<Leaf> pending;
  DenseSet<std::tuple<Value, int, int>> seen;
  for (Value value : values)
    pending.push_back({value, laneDim, false});
  while (!pending.empty()) {
    Leaf next = pending.pop_back_val();
    if (!next.value || !isTensor(next.value) ||
        !seen.insert({next.value, next.laneDim, next.moved}).second)
      continue;
    const Binding *binding = bindingOf(next.value);
    Operation *op = next.value.getDefiningOp();
    if (binding)
      leaves.push_back(next);
    if (binding ? !binding->load : !op)
      continue;
    bool moved = next.moved || !(isElementwise(op) || isa<tt::LoadOp>(op));
    for (Value operand : op->getOperands().drop_front(binding ? 1 : 0))
      pending.push_back({operand, operandDim(op, operand, next.laneDim), moved});
  }
  return leaves;
}

bool Tensors::isReadAcross(const Leaf &leaf) const {
  int rowDim = bindingOf(leaf.value)->view.consecutiveDim();
  return variation.along(leaf.value, leaf.laneDim) && variation.along(leaf.value, rowDim) &&
         rowDim != leaf.laneDim;
}

int Tensors::chooseLaneDim(ValueRange values, uint32_t candidates) const {
  ArrayRef<int64_t> shape = shapeOf(values.front());
  int best = kNoDim;
  std::pair<int64_t, int64_t> bestScore;
  for (int dim = 0; dim < static_cast<int>(shape.size()); ++dim) {
    if (shape[dim] == 1 || ((candidates >> dim) & 1) == 0)
      continue;
    if (llvm::isPowerOf2_32(candidates))
      return dim;
    auto across = [&](const Leaf &leaf) { return isReadAcross(leaf); };
    std::pair score(std::min(shape[dim], kShortDim),
                    -llvm::count_if(leavesOf(values, dim), across));
    if (best == kNoDim || score >= bestScore) {
      best = dim;
      bestScore = score;
    }
  }
  return best;
}

const Bound *Tensors::paddingOf(Value value, int dim) const {
  constexpr size_t kMaxVisits = 2000;
  const Bound *padding = nullptr;
  auto isMaskedBy = [&](Value mask, int along) {
    for (auto [bound, boundDim] : forms.partsOf(mask).terms) {
      if (boundDim == along && !bound->isLower && (!padding || padding == bound)) {
        padding = bound;
        return true;
      }
    }
    return false;
  };
  llvm::SmallSetVector<std::pair<Value, int>, 16> slice;
  slice.insert({value, dim});
  for (size_t next = 0; next < slice.size(); ++next) {
    auto [current, along] = slice[next];
    Operation *op = current.getDefiningOp();
    if (!variation.along(current, along) ||
        (getElementTypeOrSelf(current).isInteger(1) && isMaskedBy(current, along)))
      continue;
    if (!op || next == kMaxVisits)
      return nullptr;
    if (auto load = dyn_cast<tt::LoadOp>(op)) {
      if (!isMaskedBy(load.getMask(), along))
        return nullptr;
      if (load.getOther())
        slice.insert({load.getOther(), along});
    } else if (isa<arith::SelectOp>(op) && isMaskedBy(op->getOperand(0), along)) {
      slice.insert({op->getOperand(2), along});
    } else if (isElementwise(op) || isRearrangement(op)) {
      for (Value operand : op->getOperands())
        slice.insert({operand, operandDim(op, operand, along)});
    } else {
      return nullptr;
    }
  }
  return padding;
}

} // namespace tilewire
