#include "compiler/Dialect/MosaicGPU/Analysis/View.h"

#include "abi/mosaic_gpu_kernel.h"
#include "compiler/Dialect/MosaicGPU/Analysis/Relations.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/Matchers.h"
#include "llvm/ADT/SetVector.h"

#include <numeric>

using namespace mlir;

namespace tilewire::mosaic {
namespace {

constexpr unsigned kMaxZeros = 30, kMaxDepth = 12;
constexpr int64_t kSharedAlignment = 1024;

// Low zero bits survive overflow, which other factors do not.
unsigned lowZeros(Value integer, unsigned depth) {
  APInt constant;
  if (matchPattern(integer, m_ConstantInt(&constant)))
    return constant.isZero() ? kMaxZeros : std::min(constant.countr_zero(), kMaxZeros);
  if (depth == kMaxDepth)
    return 0;
  if (const Value outer = outerValueOf(integer); outer != integer)
    return lowZeros(outer, depth + 1);
  Operation *op = ownerOf(integer);
  if (auto loop = dyn_cast<scf::ForOp>(op); loop && loop.getInductionVar() == integer)
    return std::min(lowZeros(loop.getLowerBound(), depth + 1), lowZeros(loop.getStep(), depth + 1));
  const auto of = [&](unsigned index) { return lowZeros(op->getOperand(index), depth + 1); };
  if (auto promise = dyn_cast<AssumeMultipleOp>(op))
    return std::max<unsigned>(of(0), std::countr_zero(promise.getMultiple()));
  if (isa<arith::IndexCastOp, arith::IndexCastUIOp, arith::ExtSIOp, arith::ExtUIOp,
          arith::TruncIOp>(op))
    return of(0);
  if (isa<arith::AddIOp, arith::SubIOp, arith::OrIOp, arith::XOrIOp, arith::RemSIOp, arith::RemUIOp,
          arith::MinSIOp, arith::MinUIOp, arith::MaxSIOp, arith::MaxUIOp>(op))
    return std::min(of(0), of(1));
  if (isa<arith::SelectOp>(op))
    return std::min(of(1), of(2));
  if (isa<arith::AndIOp>(op))
    return std::max(of(0), of(1));
  if (isa<arith::MulIOp>(op))
    return std::min(of(0) + of(1), kMaxZeros);
  if (op->getNumOperands() != 2 || !matchPattern(op->getOperand(1), m_ConstantInt(&constant)))
    return 0;
  if (isa<arith::ShLIOp>(op))
    return std::min<uint64_t>(of(0) + constant.getLimitedValue(kMaxZeros), kMaxZeros);
  if (isa<arith::DivSIOp, arith::DivUIOp, arith::FloorDivSIOp>(op) && constant.isPowerOf2())
    return std::max(of(0), constant.logBase2()) - constant.logBase2();
  return 0;
}

void addSubview(View &view, memref::SubViewOp subview) {
  for (const auto [start, length, size, stride] :
       llvm::zip(subview.getMixedOffsets(), subview.getStaticSizes(), shapeOf(subview.getSource()),
                 stridesOf(subview.getSource()))) {
    if (const std::optional<int64_t> constant = getConstantIntValue(start)) {
      view.offset += *constant * stride;
    } else {
      const int64_t step = knownMultiple(cast<Value>(start));
      view.unknowns.push_back({std::max<int64_t>(size - length, 0) / step + 1, step * stride});
    }
  }
}

// Adds the offsets of the views that lead to `ref`, and returns what the first of them views.
Value followViews(View &view, Value ref) {
  ref = outerValueOf(ref);
  for (Operation *owner = ownerOf(ref);
       keepsStart(owner) || isa<memref::SubViewOp, GetClusterRefOp>(owner); owner = ownerOf(ref)) {
    if (auto subview = dyn_cast<memref::SubViewOp>(owner))
      addSubview(view, subview);
    ref = outerValueOf(owner->getOperand(0));
  }
  return ref;
}

void describeBuffer(View &view, Value root) {
  Operation *owner = ownerOf(root);
  // A `run_scoped` cannot return a reference, so this is one of its arguments.
  if (isa<SliceSmemOp, AllocSmemOp, RunScopedOp>(owner)) {
    view.buffer = root;
    view.placement = Placement::of(root);
    if (auto slice = dyn_cast<SliceSmemOp>(owner))
      view.placement.address = slice.getOffset();
    view.bufferAlignment = std::gcd(view.placement.address, kSharedAlignment);
  } else if (owner->hasAttr(kLaunchAttr)) {
    view.buffer = root;
    view.bufferAlignment = kArgumentAlignment;
  } else if (isa<UnrealizedConversionCastOp>(owner)) {
    view.bufferAlignment = std::max(view.elementBytes, alignmentOfCast(owner));
  } else if (auto bytes = dyn_cast<memref::ViewOp>(owner)) {
    view.placement = Placement::of(root);
    // Of bytes that are chosen at run time, this learns nothing.
    View source;
    describeBuffer(source, followViews(source, bytes.getSource()));
    view.bufferAlignment = std::max(
        view.elementBytes, std::gcd(source.alignment(), knownMultiple(bytes.getByteShift())));
  }
}

// Keeps what holds for all the references that a loop, a branch or a `select` may hand on as
// `chosen`. Their starts become one more unknown.
void describeChoice(View &view, Value chosen) {
  llvm::SetVector<Value> choices;
  choices.insert(chosen);
  int64_t step = 0, last = 0, elements = 0, alignment = 0;
  bool advances = false;
  for (size_t next = 0; next < choices.size(); ++next) {
    for (const Value source : sourcesOf(choices[next])) {
      View part;
      part.bufferAlignment = part.elementBytes = view.elementBytes;
      const Value root = followViews(part, source);
      const bool isChosen = !sourcesOf(root).empty();
      int64_t reach = part.offset;
      step = std::gcd(step, part.offset);
      for (const Digit &unknown : part.unknowns) {
        reach += (unknown.size - 1) * unknown.stride;
        step = std::gcd(step, unknown.size == 1 && !isChosen ? 0 : unknown.stride);
      }
      last = std::max(last, reach);
      if (isChosen) {
        advances |= part.offset != 0 || !part.unknowns.empty();
        choices.insert(root);
        continue;
      }
      describeBuffer(part, root);
      view.isMixed |= alignment != 0 && (part.placement.order != view.placement.order ||
                                         part.placement.swizzle != view.placement.swizzle);
      view.placement = part.placement;
      alignment = std::gcd(alignment, part.bufferAlignment);
      elements = std::max(elements, elementsOf(root));
    }
  }
  view.bufferAlignment = std::max(alignment, view.elementBytes);
  // A view of what is itself handed on may move further each time round a loop.
  if (step != 0)
    view.unknowns.push_back({std::max(advances ? elements - 1 : last, step) / step + 1, step});
}

} // namespace

Value outerValueOf(Value value) {
  while (isa<BlockArgument>(value) && isa<WarpMapOp, CustomPrimitiveOp>(ownerOf(value)))
    value = ownerOf(value)->getOperand(cast<BlockArgument>(value).getArgNumber());
  return value;
}

int64_t knownMultiple(Value integer) { return int64_t{1} << lowZeros(integer, 0); }

SmallVector<int64_t> stridesOf(Value ref) {
  return cast<MemRefType>(ref.getType()).getStridesAndOffset().first;
}

bool keepsStart(Operation *op) {
  return isa<WithTransformsOp, ReinterpretCastOp, memref::CastOp, memref::TransposeOp,
             memref::ExpandShapeOp, memref::CollapseShapeOp, memref::AssumeAlignmentOp>(op);
}

bool isSameBuffer(Value first, Value second) {
  auto a = first.getDefiningOp<SliceSmemOp>();
  auto b = second.getDefiningOp<SliceSmemOp>();
  return first == second || (a && b && a.getOffset() == b.getOffset() &&
                             a.getAliasId() == b.getAliasId() && elementsOf(a) == elementsOf(b) &&
                             a.getType().getElementType() == b.getType().getElementType());
}

View View::of(Value ref) {
  View view = plain(shapeOf(ref), getElementTypeOrSelf(ref), llvm::divideCeil(bitsOf(ref), 8));
  for (auto [axis, stride] : llvm::zip(view.axes.digits, stridesOf(ref)))
    axis.stride = stride;

  const Value root = followViews(view, ref);
  if (sourcesOf(root).empty())
    describeBuffer(view, root);
  else
    describeChoice(view, root);
  return view;
}

View View::plain(ArrayRef<int64_t> shape, Type element, int64_t alignment) {
  View view;
  view.bufferAlignment = alignment;
  view.elementBytes = llvm::divideCeil(storageBits(element), 8);
  view.packing = 8 * view.elementBytes / storageBits(element);
  view.axes = IndexMap::rowMajor(shape);
  return view;
}

int64_t View::bytesTo(int64_t position) const {
  return (placement.order.digits.empty() ? position : evaluate(placement.order, position)) *
         elementBytes / packing;
}

bool View::isLinearIn(const ThreadLayout &layout) const {
  if (!isSeparable())
    return false;
  const auto bytesAt = [&](int64_t position) { return bytesTo(evaluate(axes, position)); };
  ThreadLayout weights = layout;
  for (int64_t &stride : weights.strides)
    stride = bytesAt(stride);
  for (const int64_t position : layout.held(axes.size())) {
    const int64_t own = bytesAt(position);
    for (int64_t thread = 1; thread < kThreads; ++thread)
      if (bytesAt(layout.firstOf(thread) + position) != weights.firstOf(thread) + own)
        return false;
  }
  return true;
}

std::optional<View> View::inBytes() const {
  View bytes = *this;
  if (packing == 1)
    return bytes;
  bool isWhole = true;
  const auto shrink = [&](int64_t &count) {
    isWhole = isWhole && count % packing == 0;
    count /= packing;
  };
  const auto shrinkAll = [&](IndexMap &map) {
    int64_t rows = 0;
    for (Digit &digit : map.digits) {
      if (digit.size == 1)
        continue;
      rows += digit.stride == 1 ? 1 : 0;
      shrink(digit.stride == 1 ? digit.size : digit.stride);
    }
    isWhole = isWhole && rows == 1;
  };
  bytes.packing = 1;
  shrink(bytes.offset);
  for (Digit &unknown : bytes.unknowns)
    if (unknown.size != 1)
      shrink(unknown.stride);
  shrinkAll(bytes.axes);
  if (!placement.order.digits.empty()) {
    isWhole = isWhole && placement.order.simplified().digits.back().stride == 1;
    shrinkAll(bytes.placement.order);
  }
  return isWhole ? std::optional(bytes) : std::nullopt;
}

// Positions add up if no digit of the buffer's order can carry into the next.
bool View::isSeparable() const {
  if (placement.order.digits.empty())
    return true;
  int64_t weight = 1;
  for (const Digit &digit : llvm::reverse(llvm::drop_begin(placement.order.digits))) {
    int64_t reach = offset / weight % digit.size;
    for (const Digit &term : llvm::concat<const Digit>(unknowns, axes.digits)) {
      int64_t most = 0;
      for (int64_t index = 1; index < term.size; ++index)
        most = std::max(most, index * term.stride / weight % digit.size);
      reach += most;
    }
    if (reach >= digit.size)
      return false;
    weight *= digit.size;
  }
  return true;
}

int64_t View::alignment() const {
  int64_t common = std::gcd(bufferAlignment, bytesTo(offset));
  for (const Digit &term : unknowns) {
    const int64_t count =
        placement.order.digits.empty() ? std::min<int64_t>(term.size, 2) : term.size;
    for (int64_t index = 1; index < count; ++index)
      common = std::gcd(common, bytesTo(index * term.stride));
  }
  return common;
}

} // namespace tilewire::mosaic
