// Converts what `convert-mosaic-to-nvvm` has passed through, and refuses what has no conversion.

#include "compiler/Conversion/MosaicToNVVM/Passes.h"

#include "mlir/Conversion/ArithToLLVM/ArithToLLVM.h"
#include "mlir/Conversion/ControlFlowToLLVM/ControlFlowToLLVM.h"
#include "mlir/Conversion/LLVMCommon/TypeConverter.h"
#include "mlir/Conversion/MathToLLVM/MathToLLVM.h"
#include "mlir/Conversion/NVVMToLLVM/NVVMToLLVM.h"
#include "mlir/Conversion/SCFToControlFlow/SCFToControlFlow.h"
#include "mlir/Conversion/UBToLLVM/UBToLLVM.h"
#include "mlir/Conversion/VectorToLLVM/ConvertVectorToLLVM.h"
#include "mlir/Dialect/Arith/Transforms/Passes.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlow.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/IR/BuiltinDialect.h"
#include "mlir/IR/Verifier.h"

using namespace mlir;

namespace tilewire::mosaic {

#define GEN_PASS_DEF_LEGALIZEFORLLVM
#include "compiler/Conversion/MosaicToNVVM/Passes.h.inc"

struct LegalizeForLLVM : impl::LegalizeForLLVMBase<LegalizeForLLVM> {
  void runOnOperation() override {
    ModuleOp module = getOperation();
    const LLVMTypeConverter types(&getContext());
    RewritePatternSet patterns(&getContext());
    populateSCFToControlFlowConversionPatterns(patterns);
    cf::populateControlFlowToLLVMConversionPatterns(types, patterns);
    arith::populateCeilFloorDivExpandOpsPatterns(patterns);
    arith::populateArithToLLVMConversionPatterns(types, patterns);
    populateMathToLLVMConversionPatterns(types, patterns);
    populateVectorToLLVMConversionPatterns(types, patterns);
    ub::populateUBToLLVMConversionPatterns(types, patterns);
    populateNVVMToLLVMConversionPatterns(patterns);
    ConversionTarget target(getContext());
    target.addLegalDialect<LLVM::LLVMDialect>();
    if (failed(applyPartialConversion(module, target, std::move(patterns))))
      return signalPassFailure();
    SmallVector<UnrealizedConversionCastOp> casts;
    module.walk([&](UnrealizedConversionCastOp cast) { casts.push_back(cast); });
    reconcileUnrealizedCasts(casts);
    const WalkResult left = module.getBody()->walk([](Operation *op) -> WalkResult {
      const bool isLegal =
          isa<BuiltinDialect, LLVM::LLVMDialect, NVVM::NVVMDialect>(op->getDialect());
      return isLegal ? success() : notLowered(op);
    });
    if (left.wasInterrupted() || failed(verify(module)))
      signalPassFailure();
  }
};

} // namespace tilewire::mosaic
