// A tensor that passes round a loop, or out of a branch, has one room in the arena, which each
// path into it fills.

#include "compiler/Conversion/TritonToVIR/Lowering.h"

using namespace mlir;

namespace tilewire {

static void giveRoom(Tensors &tensors, Scalars &builder, ValueRange values, ValueRange twins = {}) {
  for (auto [number, value] : llvm::enumerate(values)) {
    if (!isTensor(value))
      continue;
    View view = View::allocate(builder, shapeOf(value), getElementTypeOrSelf(value),
                               tensors.chooseLaneDim(value, ~0U));
    tensors.bindings[value] = {view};
    if (!twins.empty())
      tensors.bindings[twins[number]] = {view};
  }
}

// Fills the rooms of `targets` as if all at once: a new value may read any of the old ones.
static void assign(Tensors &tensors, Scalars &builder, ValueRange targets, ValueRange values) {
  struct Assignment {
    View room;
    Value value;
    bool copied = false;
  };
  SmallVector<Assignment, 2> pending;
  for (auto [target, value] : llvm::zip(targets, values)) {
    if (!isTensor(target))
      continue;
    View room = tensors.bindingOf(target)->view;
    const Binding *source = tensors.bindingOf(value);
    if (!source || source->view.base != room.base)
      pending.push_back({room, value});
  }

  auto canGoNext = [&](const Assignment &next) {
    for (const Assignment &other : pending)
      for (const Leaf &leaf : tensors.leavesOf(other.value))
        if (tensors.bindingOf(leaf.value)->view.base == next.room.base &&
            (&other != &next || leaf.moved))
          return false;
    return true;
  };
  Rebinding rebinding(tensors);
  while (!pending.empty()) {
    if (auto *next = llvm::find_if(pending, canGoNext); next != pending.end()) {
      fill(tensors, builder, next->room, next->value);
      pending.erase(next);
      continue;
    }
    Assignment &blocked = *llvm::find_if(pending, [](const Assignment &a) { return !a.copied; });
    View copy =
        View::allocate(builder, shapeOf(blocked.value), blocked.room.element,
                       blocked.room.consecutiveDim(), tensors.variation.dims(blocked.value));
    fill(tensors, builder, copy, blocked.value);
    rebinding.bind(blocked.value, {copy});
    blocked.copied = true;
  }
}

void enterControlFlow(Tensors &tensors, Operation *op) {
  Scalars builder(op);
  if (auto loop = dyn_cast<scf::ForOp>(op)) {
    giveRoom(tensors, builder, loop.getResults(), loop.getRegionIterArgs());
    assign(tensors, builder, loop.getResults(), loop.getInitArgs());
  } else if (auto loop = dyn_cast<scf::WhileOp>(op)) {
    giveRoom(tensors, builder, loop.getBeforeArguments());
    giveRoom(tensors, builder, loop.getResults(), loop.getAfterArguments());
    assign(tensors, builder, loop.getBeforeArguments(), loop.getInits());
  } else {
    giveRoom(tensors, builder, op->getResults());
  }
}

void lowerTerminator(Tensors &tensors, Operation *terminator) {
  Scalars builder(terminator);
  Operation *parent = terminator->getParentOp();
  if (auto condition = dyn_cast<scf::ConditionOp>(terminator))
    assign(tensors, builder, parent->getResults(), condition.getArgs());
  else if (auto loop = dyn_cast<scf::WhileOp>(parent))
    assign(tensors, builder, loop.getBeforeArguments(), terminator->getOperands());
  else
    assign(tensors, builder, parent->getResults(), terminator->getOperands());
}

} // namespace tilewire
