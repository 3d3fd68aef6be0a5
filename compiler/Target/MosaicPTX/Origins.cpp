#include "compiler/Target/MosaicPTX/Origins.h"

#include "abi/mosaic_gpu_kernel.h"
#include "compiler/Dialect/MosaicGPU/MosaicGPU.h"
#include "compiler/Target/MosaicPTX/View.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "llvm/ADT/SetVector.h"

#include <numeric>

using namespace mlir;

namespace tilewire::mosaic::ptx {
namespace {

constexpr int64_t kAlignedPointerField = 1, kOffsetField = 2;
constexpr int kLongestPointerChain = 16;

bool holdsPointer(Value value) {
  return isa<MemRefType, LLVM::LLVMPointerType, LLVM::LLVMStructType>(value.getType());
}

// Whatever of the same type enters or leaves a region of `owner`.
void addHandedOn(llvm::SetVector<Value> &reached, Operation *owner, Type type) {
  SmallVector<Value> handed(owner->getOperands());
  for (Region &region : owner->getRegions())
    for (Block &block : region)
      if (block.mightHaveTerminator())
        llvm::append_range(handed, block.back().getOperands());
  for (const Value each : handed)
    if (each.getType() == type)
      reached.insert(each);
}

// Each result is at most `kArgumentAlignment`, which also stands for zero.
struct PointerAlignment {
  [[nodiscard]] int64_t of(Value value, int depth = 0) const {
    Operation *op = value.getDefiningOp();
    if (op == nullptr || depth == kLongestPointerChain)
      return 1;
    const auto operand = [&](unsigned index) { return of(op->getOperand(index), depth + 1); };
    if (auto field = dyn_cast<LLVM::ExtractValueOp>(op))
      return ofField(field.getContainer(), field.getPosition()[0], depth + 1);
    if (isa<LLVM::IntToPtrOp, LLVM::PtrToIntOp>(op) || calleeOf(op) == kPeerPointerCall)
      return operand(0);
    if (calleeOf(op) == kMulticastPointerCall)
      return operand(1);
    if (isa<LLVM::AddOp>(op))
      return std::min(operand(0), operand(1));
    if (isa<LLVM::MulOp>(op))
      return std::min(operand(0) * operand(1), kArgumentAlignment);
    if (isa<UnrealizedConversionCastOp>(op) && isa<LLVM::LLVMPointerType>(value.getType()))
      return ofField(value, kAlignedPointerField, depth + 1);
    return value.getType().isInteger() ? std::min(knownMultiple(value), kArgumentAlignment) : 1;
  }

  // The lowering gives a memref's descriptor the first element's address, and no offset.
  [[nodiscard]] int64_t ofField(Value descriptor, int64_t field, int depth) const {
    while (auto insert = descriptor.getDefiningOp<LLVM::InsertValueOp>()) {
      if (insert.getPosition()[0] == field)
        return of(insert.getValue(), depth);
      descriptor = insert.getContainer();
    }
    auto cast = descriptor.getDefiningOp<UnrealizedConversionCastOp>();
    if (!cast || cast.getNumOperands() != 1 || field > kOffsetField ||
        spaceOf(cast.getOperand(0).getType()) != Space::Global)
      return 1;
    return field == kOffsetField
               ? kArgumentAlignment
               : std::gcd(View::of(cast.getOperand(0), kernel).alignment(), kArgumentAlignment);
  }

  const Kernel &kernel;
};

} // namespace

StringRef calleeOf(Operation *op) {
  const auto callee = op->getAttrOfType<FlatSymbolRefAttr>("callee");
  return callee ? callee.getValue() : "";
}

Origin Origin::of(Value pointer, const Kernel &kernel) {
  Origin origin;
  llvm::SetVector<Value> reached;
  reached.insert(pointer);
  for (size_t next = 0; next < reached.size(); ++next) {
    const Value value = reached[next];
    Operation *op = value.getDefiningOp();
    if (const auto argument = dyn_cast<BlockArgument>(value)) {
      Operation *owner = argument.getOwner()->getParentOp();
      if (argument.getOwner() == kernel.body)
        origin.parameters.insert(argument.getArgNumber());
      else if (isa<CustomPrimitiveOp, WarpMapOp>(owner))
        reached.insert(owner->getOperand(argument.getArgNumber()));
      else
        addHandedOn(reached, owner, value.getType());
    } else if (op->getNumRegions() != 0) {
      addHandedOn(reached, op, value.getType());
    } else if (!isMemoryEffectFree(op) && calleeOf(op).empty() && !keepsStart(op)) {
      origin.isElsewhere |= holdsPointer(value);
    } else {
      origin.isOnPeer |= calleeOf(op) == kPeerPointerCall;
      origin.isMulticast |= calleeOf(op) == kMulticastPointerCall;
      const bool followsNumbers = !holdsPointer(value) || isa<LLVM::IntToPtrOp>(op);
      for (const Value operand : op->getOperands())
        if (followsNumbers || holdsPointer(operand))
          reached.insert(operand);
    }
  }
  origin.isElsewhere |= origin.parameters.empty();
  return origin;
}

int64_t alignmentOfCast(Operation *cast, const Kernel &kernel) {
  if (cast->getNumOperands() != 1 || spaceOf(cast->getResult(0).getType()) != Space::Global)
    return 1;
  const PointerAlignment alignment{kernel};
  const Value source = cast->getOperand(0);
  if (isa<LLVM::LLVMPointerType>(source.getType()))
    return alignment.of(source);
  return std::min(alignment.ofField(source, kAlignedPointerField, 0),
                  alignment.ofField(source, kOffsetField, 0));
}

} // namespace tilewire::mosaic::ptx
