// Takes functions in `vir` and MLIR's core dialects, and leaves the LLVM dialect.

#include "compiler/Conversion/Passes.h"
#include "compiler/Conversion/VIRToLLVM/Lowering.h"

#include "mlir/Conversion/AffineToStandard/AffineToStandard.h"
#include "mlir/Conversion/ArithToLLVM/ArithToLLVM.h"
#include "mlir/Conversion/ControlFlowToLLVM/ControlFlowToLLVM.h"
#include "mlir/Conversion/FuncToLLVM/ConvertFuncToLLVM.h"
#include "mlir/Conversion/LLVMCommon/ConversionTarget.h"
#include "mlir/Conversion/LLVMCommon/TypeConverter.h"
#include "mlir/Conversion/MathToLLVM/MathToLLVM.h"
#include "mlir/Conversion/MemRefToLLVM/MemRefToLLVM.h"
#include "mlir/Conversion/SCFToControlFlow/SCFToControlFlow.h"
#include "mlir/Conversion/VectorToLLVM/ConvertVectorToLLVM.h"
#include "mlir/Dialect/Arith/Transforms/Passes.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlow.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;

namespace tilewire {

static bool isKernel(Operation *op) { return op && op->hasAttr(vir::kKernelAttribute); }

static LogicalResult checkVector(Operation *op, vir::VecType type) {
  Type element = type.getElementType();
  if (!op->getParentOfType<vir::SetVLOp>())
    return emitError(op->getLoc()) << type << " has no length outside `vir.set_vl`";
  bool accessed = !isMemoryEffectFree(op) && op->hasTrait<vir::InsideSetVL>();
  Type moved = accessed ? getElementTypeOrSelf(op->getNumResults() == 1 ? op->getResultTypes()[0]
                                                                        : op->getOperandTypes()[0])
                        : element;
  if (type.getRank() != 1 || !element.isIntOrFloat() || element.getIntOrFloatBitWidth() > 64 ||
      (accessed && (!moved.isIntOrFloat() || moved.getIntOrFloatBitWidth() % 8 != 0)))
    return emitError(op->getLoc()) << type << " is not supported here: expected `?` integers or "
                                   << "floats of up to 64 bits, and whole bytes in memory";
  return success();
}

static LogicalResult checkSupported(Operation *op) {
  if (isa<vir::AllocOp, vir::ProgramIdOp, vir::NumProgramsOp>(op) &&
      !isKernel(op->getParentOfType<func::FuncOp>()))
    return op->emitOpError("expected to be inside a function with the attribute `vir.kernel`");
  if (auto function = dyn_cast<func::FuncOp>(op); function && isKernel(op)) {
    auto isScalar = [](Type type) { return type.isIntOrFloat() || vir::isPointer(type); };
    if (function.isExternal() || function.getNumResults() != 0 ||
        !llvm::all_of(function.getArgumentTypes(), isScalar))
      return emitError(op->getLoc(), "a kernel has a body, takes numbers and `!llvm.ptr`, and "
                                     "returns nothing");
  }
  if (op->getNumSuccessors() != 0 && op->getParentOfType<vir::SetVLOp>())
    return op->emitOpError("is not supported inside `vir.set_vl`; use `scf`");
  for (TypeRange types : {TypeRange(op->getOperandTypes()), TypeRange(op->getResultTypes())})
    for (Type type : types)
      if (auto vector = dyn_cast<vir::VecType>(type); vector && failed(checkVector(op, vector)))
        return failure();
  return success();
}

static LogicalResult convertToLLVM(ModuleOp module) {
  MLIRContext *context = module.getContext();
  LLVMTypeConverter types(context);
  RewritePatternSet patterns(context);
  populateAffineToStdConversionPatterns(patterns);
  populateSCFToControlFlowConversionPatterns(patterns);
  arith::populateCeilFloorDivExpandOpsPatterns(patterns);
  arith::populateArithToLLVMConversionPatterns(types, patterns);
  populateMathToLLVMConversionPatterns(types, patterns);
  cf::populateControlFlowToLLVMConversionPatterns(types, patterns);
  populateFinalizeMemRefToLLVMConversionPatterns(types, patterns);
  populateVectorToLLVMConversionPatterns(types, patterns);
  populateFuncToLLVMConversionPatterns(types, patterns);
  LLVMConversionTarget target(*context);
  target.addLegalOp<ModuleOp>();
  // Folding could turn an operation into one that no pattern knows, and LLVM folds anyway.
  ConversionConfig config;
  config.foldingMode = DialectConversionFoldingMode::Never;
  if (failed(applyFullConversion(module, target, std::move(patterns), config)))
    return failure();
  SmallVector<UnrealizedConversionCastOp> casts;
  module.walk([&](UnrealizedConversionCastOp cast) { casts.push_back(cast); });
  reconcileUnrealizedCasts(casts);
  return success();
}

namespace {

struct VIRToLLVM : UnitPass<VIRToLLVM> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(VIRToLLVM)

  StringRef getArgument() const override { return "vir-to-llvm"; }
  StringRef getDescription() const override {
    return "Lower dynamic vectors to one vector unit's loops, in the LLVM dialect";
  }

  void getDependentDialects(DialectRegistry &registry) const override {
    registry.insert<arith::ArithDialect, cf::ControlFlowDialect, memref::MemRefDialect,
                    scf::SCFDialect, vir::VIRDialect>();
  }

  static LogicalResult lower(ModuleOp module, const VectorUnit &unit) {
    if (module.walk([](Operation *op) -> WalkResult { return checkSupported(op); })
            .wasInterrupted())
      return failure();
    SmallVector<std::pair<StringAttr, int64_t>> arenas;
    for (auto function : module.getOps<func::FuncOp>())
      if (function->removeAttr(vir::kKernelAttribute))
        arenas.emplace_back(function.getNameAttr(), lowerKernelInterface(function));
    module.walk([&](vir::TransposeOp transpose) { expandTranspose(transpose, unit); });
    module.walk([&](vir::SetVLOp region) { expandSetVL(region, unit); });
    defineArithmetic(module, unit);
    if (failed(convertToLLVM(module)))
      return failure();

    Builder builder(module);
    for (auto [name, bytes] : arenas)
      module.lookupSymbol<LLVM::LLVMFuncOp>(name).setPassthroughAttr(builder.getArrayAttr(
          builder.getStrArrayAttr({kArenaBytesAttribute, std::to_string(bytes)})));
    return success();
  }
};

} // namespace

std::unique_ptr<Pass> createVIRToLLVMPass(const VectorUnit &unit) {
  auto pass = std::make_unique<VIRToLLVM>();
  pass->unitName = unit.name.str();
  return pass;
}

} // namespace tilewire
