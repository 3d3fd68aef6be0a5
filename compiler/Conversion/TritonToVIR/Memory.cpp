// Loads and stores of the user's memory.
//
// An access whose addresses are affine is a view, which the computing loops read or write directly.
// Whatever would make that wrong (a guard that fails, a stride that is not 1 after all, a store
// that overlaps a load) is tested once, and points the view at the arena instead, with a gather
// before or a scatter after. So the computing loops exist once, whatever the arguments are.

#include "compiler/Conversion/TritonToVIR/Lowering.h"
#include "compiler/Dialect/VIR/VIR.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"

using namespace mlir;

namespace tilewire {
namespace {

struct Access {
  View view;
  int laneDim;
  Value exact;  // The view has the access's addresses, and the bounds have its mask.
  Value direct; // The loops may also take the lanes to be consecutive.
  View asGiven; // Holds whenever `exact` does.
};

} // namespace

static Value toPointer(Scalars &builder, Value address) {
  return LLVM::IntToPtrOp::create(builder, vir::pointerType(builder.getContext()), address);
}

// The last long dimension, or else the last of the short ones.
static int lastDim(Value value, uint32_t candidates) {
  int best = kNoDim;
  ArrayRef<int64_t> shape = shapeOf(value);
  for (int dim = 0; dim < rankOf(value); ++dim)
    if (shape[dim] > 1 && (candidates & dimBit(dim)) != 0 &&
        (best == kNoDim || shape[dim] >= std::min(shape[best], kShortDim)))
      best = dim;
  return best;
}

static Access describe(const Tensors &tensors, Scalars &b, Value addresses, Type element,
                       const MaskParts &mask, uint32_t dims) {
  if (!isTensor(addresses)) {
    View view{toPointer(b, addresses), {}, element};
    return {view, kNoDim, {}, {}, view};
  }
  const Affine &form = *tensors.forms.formOf(addresses);
  View view{toPointer(b, form.base), form.strides, element};
  Value exact = b.both(form.guard, mask.guard(b));
  Access access{view, view.consecutiveDim(), exact, exact, view};
  if (access.laneDim != kNoDim) {
    if (shapeOf(addresses)[access.laneDim] < kShortDim)
      access.laneDim = lastDim(addresses, dims);
    return access;
  }
  access.laneDim = lastDim(addresses, dims);
  if (access.laneDim != kNoDim && !constantOf(view.strides[access.laneDim])) {
    Value &stride = access.view.strides[access.laneDim];
    access.direct = b.both(exact, b.compare(Predicate::eq, stride, storageBytes(element)));
    stride = b.i64(storageBytes(element));
  }
  return access;
}

// The part of a load that has elements of its own.
static Box boxOfLoad(const Tensors &tensors, Scalars &builder, Value load, const Terms &terms) {
  SmallVector<int64_t> shape(shapeOf(load));
  for (int dim = 0; dim < rankOf(load); ++dim)
    if (!tensors.variation.along(load, dim))
      shape[dim] = 1;
  return boxOf(builder, shape, terms);
}

static void copyLoad(const Tensors &tensors, Scalars &builder, Value load, const View &target,
                     const Terms &terms) {
  Nest nest(tensors, builder);
  nest.forEach(boxOfLoad(tensors, builder, load, terms), target.consecutiveDim(),
               [&](const Index &index) { nest.write(target, index, nest.element(load, index)); });
}

void lowerLoad(Tensors &tensors, tt::LoadOp load) {
  Scalars b(load);
  if (tensors.forms.formOf(addressOf(load)) && !load.getIsVolatile()) {
    Type element = getElementTypeOrSelf(load.getType());
    uint32_t dims = tensors.variation.dims(load);
    Access access =
        describe(tensors, b, addressOf(load), element, tensors.forms.partsOf(load.getMask()), dims);
    View spare = View::allocate(b, shapeOf(load), element, access.laneDim, dims);
    b.when(b.negate(access.direct), [&] { copyLoad(tensors, b, load, spare, {}); });
    tensors.bindings[load] = {View::choose(b, access.direct, access.view, spare), load, spare};
  }
  if (tensors.plan.isStored(load))
    materialize(tensors, b, load);
}

Binding spilled(Tensors &tensors, Scalars &builder, Value load, Value condition) {
  Binding binding = *tensors.bindingOf(load);
  Terms terms = tensors.forms.partsOf(binding.load.getMask()).terms;
  builder.when(condition, [&] { copyLoad(tensors, builder, load, binding.spare, terms); });
  binding.view = View::choose(builder, condition, binding.spare, binding.view);
  return binding;
}

static void scatter(const Tensors &tensors, Scalars &b, tt::StoreOp store, const Box &box,
                    int laneDim, function_ref<Value(Nest &, const Index &)> valueAt) {
  Nest nest(tensors, b);
  nest.forEach(box, laneDim, [&](const Index &index) {
    Value addresses = nest.element(addressOf(store), index);
    Value mask = nest.maskAt(store.getMask(), index, /*trustBounds=*/false);
    Value value = valueAt(nest, index);
    value = nest.resize(value, storageType(getElementTypeOrSelf(value)));
    if (laneDim == kNoDim)
      b.when(mask, [&] { LLVM::StoreOp::create(b, value, toPointer(b, addresses)); });
    else
      vir::ScatterOp::create(b, nest.toVector(value), nest.toVector(addresses), nest.toVector(mask),
                             /*often_consecutive=*/true);
  });
}

// Moves the loads that must outlive the store out of its way, and returns the condition under which
// the loads that it reads itself allow it to write in place.
static Value protectLoads(Tensors &tensors, Scalars &b, tt::StoreOp store, const Access &access,
                          const Box &box) {
  Value safe;
  for (Value load : tensors.plan.exposedTo(store)) {
    Binding binding = *tensors.bindingOf(load);
    Box loaded = boxOfLoad(tensors, b, load, tensors.forms.partsOf(binding.load.getMask()).terms);
    Value overlaps = access.asGiven.mayOverlap(b, box, binding.view, loaded);
    if (tensors.plan.lastReader(load) != store) {
      Binding moved = spilled(tensors, b, load, b.either(overlaps, b.negate(access.exact)));
      tensors.bindings[load] = moved;
      continue;
    }
    // An element that is read just before its own place is written is safe.
    Value apart = b.negate(overlaps);
    auto isMoved = [&](const Leaf &leaf) { return leaf.value == load && leaf.moved; };
    if (shapeOf(load) == shapeOf(store.getValue()) &&
        llvm::none_of(tensors.leavesOf(store.getValue()), isMoved))
      apart = b.either(apart, access.view.coincides(b, box, access.laneDim, binding.view));
    safe = b.both(safe, apart);
  }
  return safe;
}

void lowerStore(Tensors &tensors, tt::StoreOp store) {
  Scalars b(store);
  Value value = store.getValue();
  Value addresses = addressOf(store);
  MaskParts mask = tensors.forms.partsOf(store.getMask());
  Box box = boxOf(b, shapeOf(value), mask.terms);
  if (isTensor(value) && !tensors.forms.formOf(addresses))
    return scatter(tensors, b, store, box, lastDim(value, ~0U),
                   [&](Nest &nest, const Index &index) { return nest.element(value, index); });

  Type element = getElementTypeOrSelf(value);
  Access access = describe(tensors, b, addresses, element, mask, ~0U);
  Value direct = b.both(access.direct, protectLoads(tensors, b, store, access, box));
  if (!isTensor(value))
    return;

  View spare = View::allocate(b, shapeOf(value), element, access.laneDim);
  View target = View::choose(b, direct, access.view, spare);
  {
    Rebinding rebinding(tensors);
    rebinding.transposeFor(b, value, access.laneDim);
    Nest nest(tensors, b);
    nest.forEach(box, access.laneDim, [&](const Index &index) {
      Value active = nest.maskAt(store.getMask(), index, /*trustBounds=*/true);
      nest.write(target, index, nest.element(value, index), active);
    });
  }
  b.when(b.negate(direct), [&] {
    scatter(tensors, b, store, box, access.laneDim,
            [&](Nest &nest, const Index &index) { return nest.read(spare, index); });
  });
}

} // namespace tilewire
