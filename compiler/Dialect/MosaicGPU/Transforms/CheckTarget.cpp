// Refuses the operations and types that a GPU lacks, or that later passes cannot handle.

#include "compiler/Dialect/MosaicGPU/Analysis/View.h"
#include "compiler/Dialect/MosaicGPU/Transforms/Passes.h"

#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "llvm/IR/InlineAsm.h"
#include "llvm/Support/ScopedPrinter.h"

using namespace mlir;

namespace tilewire::mosaic {
namespace {

// Most operations of `nvvm` say what they need, and those listed here do not.
bool hasHardwareFor(Operation *op, const Architecture &architecture) {
  using namespace NVVM;
  const int capability = architecture.capability;
  if (auto needs = dyn_cast<RequiresSMInterface>(op))
    return needs.getRequiredMinSMVersion().isCompatibleWith(
        NVVMCheckSMVersion::getTargetSMVersionFromStr(architecture.name));
  if (auto load = dyn_cast<AsyncLoadOp>(op))
    return !load.getBarrier() || capability >= (load.getLeaderTracked() ? 100 : 90);
  if (isa<WgmmaOp, WgmmaMmaAsyncOp>(op))
    return capability == 90;
  if (worksOnTensorMemory(op) ||
      isa<TryClusterCancelOp, QueryClusterCancelOp, Tcgen05MmaSmemDescOp>(op))
    return capability >= 100;
  return capability >= 90 ||
         !isa<ArriveOp, ArriveExpectTxOp, WaitOp, AsyncLoadIm2colOp, AsyncPrefetchOp, AsyncStoreOp,
              AsyncStoreSmemOp, GetClusterRefOp, ClusterArriveOp, ElectSyncOp, SetMaxRegisterOp,
              CpAsyncBulkCommitGroupOp, CpAsyncBulkGlobalToSharedClusterOp, CpAsyncBulkPrefetchOp,
              CpAsyncBulkSharedCTAToGlobalOp, CpAsyncBulkSharedCTAToSharedClusterOp,
              CpAsyncBulkTensorPrefetchOp, CpAsyncBulkTensorReduceOp,
              CpAsyncBulkTensorSharedCTAToGlobalOp>(op);
}

LogicalResult verifyType(Operation *op, Type type) {
  const auto shaped = dyn_cast<ShapedType>(type);
  if (!shaped)
    return success();
  const auto refuse = [&](const Twine &cause) {
    return op->emitOpError() << "cannot work on " << llvm::to_string(type) << ": " << cause;
  };
  const auto vector = dyn_cast<VectorType>(type);
  auto memref = dyn_cast<MemRefType>(type);
  if (!vector && spaceOf(type) == Space::Other)
    return refuse("an array must be a vector, or a memref in GMEM, SMEM or TMEM");
  if (!shaped.hasStaticShape() || shaped.getNumElements() == 0 || (vector && vector.isScalable()))
    return refuse("layouts and copies are planned when the kernel is compiled, and so sizes must "
                  "be static and positive");
  if (memref && (!memref.isStrided() || llvm::any_of(memref.getStridesAndOffset().first,
                                                     [](int64_t each) { return each < 0; })))
    return refuse("layouts and copies are planned when the kernel is compiled, and so strides must "
                  "be static and not negative");
  const int64_t bits = storageBits(shaped.getElementType());
  if (bits < 2 || bits > 64 || !llvm::isPowerOf2_64(bits) ||
      (vector && !shaped.getElementType().isIntOrIndexOrFloat()))
    return refuse("elements must be numbers whose bits are a power of two, up to 64");
  if (vector && shaped.getNumElements() > kMaxSharedBytes)
    return refuse("it is too large for a warpgroup's registers");
  return success();
}

bool isRemoteBarrier(Value ref) {
  return isa<BarrierType>(getElementTypeOrSelf(ref)) && spaceOf(ref.getType()) != Space::Shared;
}

// LLVM's back end trusts the constraints, and crashes if they name operands that are not there.
bool matchesConstraints(LLVM::InlineAsmOp op) {
  size_t inputs = 0, outputs = 0;
  for (const auto &each : llvm::InlineAsm::ParseConstraints(op.getConstraints()))
    if (each.Type != llvm::InlineAsm::isClobber)
      ++(each.hasArg() ? inputs : outputs);
  const Type result =
      op.getRes() ? op.getRes().getType() : LLVM::LLVMVoidType::get(op.getContext());
  const auto several = dyn_cast<LLVM::LLVMStructType>(result);
  return inputs == op.getNumOperands() &&
         outputs == (several ? several.getBody().size() : !isa<LLVM::LLVMVoidType>(result));
}

// The analyses rely on static shapes and strides.
LogicalResult verifySupported(Operation *op, const Architecture &architecture) {
  if (!hasHardwareFor(op, architecture))
    return op->emitOpError() << "needs hardware that " << architecture.name << " does not have";
  if (auto assembly = dyn_cast<LLVM::InlineAsmOp>(op); assembly && !matchesConstraints(assembly))
    return op->emitOpError("has constraints that do not match its operands and results");
  if (isa<ArriveOp, ArriveExpectTxOp, WaitOp, Tcgen05CommitArriveOp, TryClusterCancelOp,
          AsyncLoadOp, AsyncLoadIm2colOp>(op) &&
      llvm::any_of(op->getOperands(), isRemoteBarrier))
    return notLowered(op, "on a barrier outside the block's own SMEM");
  if (auto product = dyn_cast<WgmmaOp>(op); product && bitsOf(product.getB()) < 8)
    return op->emitOpError("has elements under 8 bits, for which Hopper has no such instruction. "
                           "Widen them first.");
  const auto isSupported = [&](Value value) { return succeeded(verifyType(op, value.getType())); };
  return success(llvm::all_of(op->getOperands(), isSupported) &&
                 llvm::all_of(valuesDefinedBy(op), isSupported));
}

// A multicast pointer is lowered as this PE's own, so nothing but a multimem operation may use one.
LogicalResult verifyMulticastUse(Operation *op) {
  const auto isMulticast = [](Value operand) {
    return isa<MemRefType, LLVM::LLVMPointerType>(operand.getType()) &&
           Origin::of(operand).isMulticast;
  };
  if (op->getNumRegions() != 0 || op->hasTrait<OpTrait::IsTerminator>() || isMemoryEffectFree(op) ||
      isMultimem(op) || llvm::none_of(op->getOperands(), isMulticast))
    return success();
  return op->emitOpError("is given a multicast pointer, which only a multimem operation can use");
}

} // namespace

#define GEN_PASS_DEF_CHECKTARGET
#include "compiler/Dialect/MosaicGPU/Transforms/Passes.h.inc"

struct CheckTarget : impl::CheckTargetBase<CheckTarget> {
  using CheckTargetBase::CheckTargetBase;

  LogicalResult runOnKernel(const Kernel &kernel) override {
    const Architecture *architecture = Architecture::named(target);
    if (architecture == nullptr)
      return kernel.function->emitError()
             << "`" << target.getValue() << "` is not sm_80, sm_90a or sm_100a";
    kernel.function->setAttr(kTargetAttr,
                             StringAttr::get(kernel.function->getContext(), architecture->name));
    bool multicasts = false;
    const auto verify = [&](Operation *op) {
      multicasts |= calleeOf(op) == kMulticastPointerCall;
      return verifySupported(op, *architecture);
    };
    if (failed(kernel.forEachOp(verify, WalkOrder::PreOrder)))
      return failure();
    return multicasts ? kernel.forEachOp(verifyMulticastUse) : success();
  }
};

} // namespace tilewire::mosaic
