#include "compiler/Conversion/TritonToVIR/View.h"

#include "compiler/Conversion/TritonToVIR/Demand.h"
#include "compiler/Dialect/VIR/IR/VIR.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"

using namespace mlir;

namespace tilewire {

Box boxOf(ScalarBuilder &builder, ArrayRef<int64_t> shape, const Terms &terms, uint32_t dims) {
  Box box;
  auto counts = [&](size_t dim) { return shape[dim] != 1 && ((dims >> dim) & 1) != 0; };
  for (auto [dim, size] : llvm::enumerate(shape))
    box.push_back({builder.i64(0), builder.i64(counts(dim) ? size : 1), {}});
  for (auto [bound, dim] : terms) {
    if (!counts(dim))
      continue;
    Range &range = box[dim];
    Value limit = computeEarly(builder, bound->limit);
    Value &edge = bound->isLower ? range.begin : range.end;
    // A limit lies within its dimension, so the first one needs no comparison.
    bool isFirst = isConstant(edge, bound->isLower ? 0 : shape[dim]);
    edge = isFirst ? limit : bound->isLower ? builder.max(edge, limit) : builder.min(edge, limit);
    range.within.push_back(bound);
  }
  return box;
}

Type storageType(Type element) {
  return element.getIntOrFloatBitWidth() < 8 ? IntegerType::get(element.getContext(), 8) : element;
}

int64_t storageBytes(Type element) { return storageType(element).getIntOrFloatBitWidth() / 8; }

// The dimensions from the closest-packed outwards.
static SmallVector<int> innerToOuter(int rank, int laneDim) {
  SmallVector<int> order;
  if (laneDim != kNoDim)
    order.push_back(laneDim);
  for (int dim = rank - 1; dim >= 0; --dim)
    if (dim != laneDim)
      order.push_back(dim);
  return order;
}

View View::allocate(ScalarBuilder &builder, ArrayRef<int64_t> shape, Type element, int laneDim,
                    uint32_t varying) {
  View view{{}, SmallVector<Value, 4>(shape.size(), builder.i64(0)), element};
  int64_t bytes = storageBytes(element);
  for (int dim : innerToOuter(static_cast<int>(shape.size()), laneDim)) {
    if (shape[dim] == 1 || ((varying >> dim) & 1) == 0)
      continue;
    view.strides[dim] = builder.i64(bytes);
    bytes *= shape[dim];
  }
  view.base = vir::AllocOp::create(builder, bytes);
  return view;
}

View View::choose(ScalarBuilder &builder, Value condition, const View &a, const View &b) {
  if (isAlways(condition))
    return a;
  View view{builder.select(condition, a.base, b.base), {}, a.element};
  for (auto [x, y] : llvm::zip(a.strides, b.strides))
    view.strides.push_back(builder.select(condition, x, y));
  return view;
}

int View::consecutiveDim() const {
  for (int dim = static_cast<int>(strides.size()) - 1; dim >= 0; --dim)
    if (isConstant(strides[dim], storageBytes(element)))
      return dim;
  return kNoDim;
}

// The first byte, and the one after the last.
static std::pair<Value, Value> bytesOf(ScalarBuilder &builder, const View &view, const Box &box) {
  if (view.rows)
    return {view.rows->low, view.rows->high};
  Value low = builder.toAddress(view.base);
  Value high = builder.add(low, storageBytes(view.element));
  for (auto [stride, range] : llvm::zip(view.strides, box)) {
    Value first = builder.mul(range.begin, stride);
    Value last = builder.mul(builder.add(range.end, -1), stride);
    bool rises = constantOf(stride).value_or(-1) >= 0;
    low = builder.add(low, rises ? first : builder.min(first, last));
    high = builder.add(high, rises ? last : builder.max(first, last));
  }
  return {low, high};
}

Value View::mayOverlap(ScalarBuilder &builder, const Box &box, const View &other,
                       const Box &otherBox) const {
  auto [low, high] = bytesOf(builder, *this, box);
  auto [otherLow, otherHigh] = bytesOf(builder, other, otherBox);
  return builder.both(builder.compare(Predicate::slt, low, otherHigh),
                      builder.compare(Predicate::slt, otherLow, high));
}

Value View::coincides(ScalarBuilder &builder, const Box &box, int laneDim,
                      const View &other) const {
  if (other.rows || storageBytes(element) != storageBytes(other.element))
    return builder.negate({});
  Value same = LLVM::ICmpOp::create(builder, LLVM::ICmpPredicate::eq, base, other.base);
  Value span = builder.i64(storageBytes(element));
  for (int dim : innerToOuter(static_cast<int>(box.size()), laneDim)) {
    Value count = builder.sub(box[dim].end, box[dim].begin);
    if (isConstant(count, 1) && isConstant(box[dim].begin, 0))
      continue;
    same = builder.both(same, builder.compare(Predicate::eq, strides[dim], other.strides[dim]));
    same = builder.both(same, builder.compare(Predicate::sge, strides[dim], span));
    span = builder.add(span, builder.mul(builder.add(count, -1), strides[dim]));
  }
  return same;
}

} // namespace tilewire
