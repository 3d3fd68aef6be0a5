#include "compiler/Target/MosaicPTX/Compile.h"

#include "compiler/Link/Context.h"
#include "compiler/Target/MosaicPTX/Peers.h"
#include "compiler/Target/MosaicPTX/SaveKernel.h"

#include "mlir/Conversion/ArithToLLVM/ArithToLLVM.h"
#include "mlir/Conversion/ControlFlowToLLVM/ControlFlowToLLVM.h"
#include "mlir/Conversion/LLVMCommon/TypeConverter.h"
#include "mlir/Conversion/MathToLLVM/MathToLLVM.h"
#include "mlir/Conversion/NVVMToLLVM/NVVMToLLVM.h"
#include "mlir/Conversion/SCFToControlFlow/SCFToControlFlow.h"
#include "mlir/Conversion/UBToLLVM/UBToLLVM.h"
#include "mlir/Conversion/VectorToLLVM/ConvertVectorToLLVM.h"
#include "mlir/Dialect/Arith/Transforms/Passes.h"
#include "mlir/IR/Verifier.h"
#include "mlir/Pass/PassManager.h"
#include "mlir/Target/LLVMIR/Dialect/Builtin/BuiltinToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/LLVMIR/LLVMToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/NVVM/NVVMToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Export.h"
#include "llvm/IR/Module.h"

using namespace mlir;

namespace tilewire::mosaic::ptx {
namespace {

struct Requirement {
  // A part of an operation's name.
  StringLiteral word;
  int first, last = INT_MAX;
};

constexpr auto kRequirements = std::to_array<Requirement>({
    {"wgmma", 90, 90},
    {"tcgen05", 100},
    {"tmem", 100},
    {"cluster_cancel", 100},
    {"mosaic_gpu.async_store", 90},
    {"mosaic_gpu.async_prefetch", 90},
    {"mosaic_gpu.arrive", 90},
    {"mosaic_gpu.wait", 90},
    {"im2col", 90},
    {"get_cluster_ref", 90},
    {"nvvm.cluster", 90},
    {"nvvm.elect", 90},
    {"nvvm.cp.async.bulk", 90},
    {"nvvm.setmaxregister", 90},
});

LogicalResult verifyType(Operation *op, Type type) {
  const Space space = spaceOf(type);
  const auto shaped = dyn_cast<ShapedType>(type);
  if (!shaped)
    return success();
  const int64_t bits = storageBits(shaped.getElementType());
  bool isSupported = shaped.hasStaticShape() && shaped.getNumElements() != 0 && bits >= 2 &&
                     bits <= 64 && llvm::isPowerOf2_64(bits);
  if (auto memref = dyn_cast<MemRefType>(type)) {
    SmallVector<int64_t> strides;
    int64_t offset = 0;
    isSupported = isSupported && space != Space::Other &&
                  succeeded(memref.getStridesAndOffset(strides, offset)) &&
                  llvm::all_of(strides, [](int64_t stride) { return stride >= 0; });
  } else {
    const auto vector = dyn_cast<VectorType>(type);
    isSupported = isSupported && vector && !vector.isScalable() &&
                  shaped.getElementType().isIntOrIndexOrFloat() &&
                  shaped.getNumElements() <= kMaxSharedBytes;
  }
  if (isSupported)
    return success();
  std::string text;
  llvm::raw_string_ostream(text) << "on " << type;
  return notLowered(op, text);
}

bool isNarrowReference(Type type) {
  const auto ref = dyn_cast<MemRefType>(type);
  return ref && storageBits(ref.getElementType()) < 8;
}

// The analyses rely on static shapes and strides.
LogicalResult verifySupported(Operation *op, const Architecture &architecture) {
  auto load = dyn_cast<AsyncLoadOp>(op);
  bool isLacking =
      load && load.getBarrier() && architecture.capability < (load.getLeaderTracked() ? 100 : 90);
  for (const Requirement &each : kRequirements)
    isLacking |= op->getName().getStringRef().contains(each.word) &&
                 (architecture.capability < each.first || architecture.capability > each.last);
  if (isLacking)
    return op->emitOpError() << "needs hardware that " << architecture.name << " does not have";
  const bool needsBytes = isa<AsyncLoadIm2colOp, WgmmaOp, MultimemLoadReduceOp>(op);
  if (needsBytes && llvm::any_of(op->getOperandTypes(), isNarrowReference))
    return notLowered(op, "on elements under 8 bits");
  SmallVector<Type> types(op->getOperandTypes());
  llvm::append_range(types, op->getResultTypes());
  for (Region &region : op->getRegions())
    llvm::append_range(types, region.getArgumentTypes());
  return success(llvm::all_of(types, [&](Type type) { return succeeded(verifyType(op, type)); }));
}

LogicalResult convertToLLVM(ModuleOp module) {
  MLIRContext *context = module.getContext();
  const LLVMTypeConverter types(context);
  RewritePatternSet patterns(context);
  populateSCFToControlFlowConversionPatterns(patterns);
  cf::populateControlFlowToLLVMConversionPatterns(types, patterns);
  arith::populateCeilFloorDivExpandOpsPatterns(patterns);
  arith::populateArithToLLVMConversionPatterns(types, patterns);
  populateMathToLLVMConversionPatterns(types, patterns);
  populateVectorToLLVMConversionPatterns(types, patterns);
  ub::populateUBToLLVMConversionPatterns(types, patterns);
  populateNVVMToLLVMConversionPatterns(patterns);
  ConversionTarget target(*context);
  target.addLegalDialect<LLVM::LLVMDialect>();
  if (failed(applyPartialConversion(module, target, std::move(patterns))))
    return failure();
  SmallVector<UnrealizedConversionCastOp> casts;
  module.walk([&](UnrealizedConversionCastOp cast) { casts.push_back(cast); });
  reconcileUnrealizedCasts(casts);
  const WalkResult left = module.getBody()->walk([](Operation *op) -> WalkResult {
    const StringRef dialect = op->getName().getDialectNamespace();
    return dialect == "llvm" || dialect == "nvvm" || dialect == "builtin" ? success()
                                                                          : notLowered(op);
  });
  return left.wasInterrupted() ? failure() : verify(module);
}

} // namespace

FailureOr<std::string> compileKernel(Kernel &kernel, const Architecture &architecture,
                                     const Toolkit &toolkit) {
  MLIRContext &context = *kernel.module.getContext();
  registerBuiltinDialectTranslation(context);
  registerLLVMDialectTranslation(context);
  registerNVVMDialectTranslation(context);
  for (const StringRef name : {"arith", "cf", "llvm", "nvvm", "scf", "ub"})
    context.getOrLoadDialect(name);

  const auto isSupported = [&](Operation *op) {
    return WalkResult(verifySupported(op, architecture));
  };
  if (kernel.body->walk<WalkOrder::PreOrder>(isSupported).wasInterrupted() ||
      failed(verifyMulticastUses(kernel)))
    return failure();
  splitReducingLoads(*kernel.body);
  FailureOr<TensorMemory> tensorMemory = inferTensorMemory(kernel);
  if (failed(tensorMemory))
    return failure();
  inferTransforms(kernel);
  if (failed(placeMemory(kernel)))
    return failure();
  FailureOr<Layouts> layouts = inferLayouts(*kernel.body, std::move(*tensorMemory));
  if (failed(layouts))
    return failure();
  avoidBankConflicts(kernel, *layouts);
  Lowering lowering(kernel, architecture, std::move(*layouts));
  FailureOr<OwningOpRef<ModuleOp>> module = lowering.run();
  if (failed(module) || failed(convertToLLVM(**module)))
    return failure();

  std::string ptx, cubin;
  llvm::Error error = withLLVMContext("LLVM", [&](llvm::LLVMContext &own) -> llvm::Error {
    const std::unique_ptr<llvm::Module> translated = translateModuleToLLVMIR(**module, own);
    if (!translated)
      return llvm::createStringError("the kernel cannot be written as LLVM IR");
    return emitPtx(*translated, architecture, toolkit.libdevice).moveInto(ptx);
  });
  if (!error && !toolkit.ptxas.empty())
    error = runPtxas(ptx, architecture, toolkit.ptxas).moveInto(cubin);
  if (error)
    return emitError(kernel.function->getLoc()) << llvm::toString(std::move(error));
  return saveKernel(lowering, ptx, cubin);
}

} // namespace tilewire::mosaic::ptx
