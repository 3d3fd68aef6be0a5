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

static LogicalResult legalize(ModuleOp module) {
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
    const bool isLegal =
        isa<BuiltinDialect, LLVM::LLVMDialect, NVVM::NVVMDialect>(op->getDialect());
    return isLegal ? success() : notLowered(op);
  });
  return left.wasInterrupted() ? failure() : verify(module);
}

#define GEN_PASS_DEF_LEGALIZEFORLLVM
#include "compiler/Conversion/MosaicToNVVM/Passes.h.inc"

struct LegalizeForLLVM : impl::LegalizeForLLVMBase<LegalizeForLLVM> {
  void runOnOperation() override {
    if (failed(legalize(getOperation())))
      signalPassFailure();
  }
};

} // namespace tilewire::mosaic
