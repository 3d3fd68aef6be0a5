// A tensor that passes round a loop, or out of a branch, has one buffer in the arena, which each
// path into it fills.

#include "compiler/Conversion/TritonToVIR/Lowering.h"

using namespace mlir;

namespace tilewire {

static void allocateBuffers(Tensors &tensors, ScalarBuilder &builder, ValueRange values,
                            ValueRange aliases = {}) {
  for (auto [number, value] : llvm::enumerate(values)) {
    if (!isTensor(value))
      continue;
    View view = tensors.allocate(builder, value, tensors.chooseLaneDim(value, ~0U));
    if (!aliases.empty())
      tensors.bindings[aliases[number]] = {view};
  }
}

// Fills the buffers of `targets` as if all at once: a new value may read any of the old ones.
static void assign(Tensors &tensors, ScalarBuilder &builder, ValueRange targets,
                   ValueRange values) {
  struct Assignment {
    View buffer;
    Value value;
    bool copied = false;
  };
  SmallVector<Assignment, 2> pending;
  for (auto [target, value] : llvm::zip(targets, values)) {
    if (!isTensor(target))
      continue;
    View buffer = tensors.bindingOf(target)->view;
    const Binding *source = tensors.bindingOf(value);
    if (!source || source->view.base != buffer.base)
      pending.push_back({buffer, value});
  }

  auto canGoNext = [&](const Assignment &next) {
    for (const Assignment &other : pending)
      for (const Leaf &leaf : tensors.leavesOf(other.value))
        if (tensors.bindingOf(leaf.value)->view.base == next.buffer.base &&
            (&other != &next || leaf.moved))
          return false;
    return true;
  };
  Rebinding rebinding(tensors);
  while (!pending.empty()) {
    if (auto *next = llvm::find_if(pending, canGoNext); next != pending.end()) {
      fill(tensors, builder, next->buffer, next->value);
      pending.erase(next);
      continue;
    }
    Assignment &blocked = *llvm::find_if(pending, [](const Assignment &a) { return !a.copied; });
    View copy =
        View::allocate(builder, shapeOf(blocked.value), blocked.buffer.element,
                       blocked.buffer.consecutiveDim(), tensors.variation.dims(blocked.value));
    fill(tensors, builder, copy, blocked.value);
    rebinding.bind(blocked.value, {copy});
    blocked.copied = true;
  }
}

void enterControlFlow(Tensors &tensors, Operation *op) {
  ScalarBuilder builder(op);
  if (auto loop = dyn_cast<scf::ForOp>(op)) {
    allocateBuffers(tensors, builder, loop.getResults(), loop.getRegionIterArgs());
    assign(tensors, builder, loop.getResults(), loop.getInitArgs());
  } else if (auto loop = dyn_cast<scf::WhileOp>(op)) {
    allocateBuffers(tensors, builder, loop.getBeforeArguments());
    allocateBuffers(tensors, builder, loop.getResults(), loop.getAfterArguments());
    assign(tensors, builder, loop.getBeforeArguments(), loop.getInits());
  } else {
    allocateBuffers(tensors, builder, op->getResults());
  }
}

void lowerTerminator(Tensors &tensors, Operation *terminator) {
  ScalarBuilder builder(terminator);
  Operation *parent = terminator->getParentOp();
  if (auto condition = dyn_cast<scf::ConditionOp>(terminator))
    assign(tensors, builder, parent->getResults(), condition.getArgs());
  else if (auto loop = dyn_cast<scf::WhileOp>(parent))
    assign(tensors, builder, loop.getBeforeArguments(), terminator->getOperands());
  else
    assign(tensors, builder, parent->getResults(), terminator->getOperands());
}

} // namespace tilewire
