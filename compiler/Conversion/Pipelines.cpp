#include "compiler/Conversion/Pipelines.h"

#include "compiler/Conversion/Passes.h"
#include "compiler/Dialect/Triton/Triton.h"
#include "compiler/Dialect/VIR/VIR.h"

#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlow.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/UB/IR/UBOps.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/Pass/PassManager.h"
#include "mlir/Pass/PassRegistry.h"

using namespace mlir;

namespace tilewire {

void registerDialects(DialectRegistry &registry) {
  tt::registerTritonDialects(registry);
  registry
      .insert<affine::AffineDialect, arith::ArithDialect, cf::ControlFlowDialect, func::FuncDialect,
              gpu::GPUDialect, LLVM::LLVMDialect, math::MathDialect, memref::MemRefDialect,
              scf::SCFDialect, ub::UBDialect, vector::VectorDialect, vir::VIRDialect>();
}

void registerPasses() {
  static const VectorUnit &unit = *findVectorUnit("rvv");
  registerPass([] { return createTritonToVIRPass({&unit}); });
  registerPass([] { return createVIRToLLVMPass(unit); });
}

void buildTritonToVIRPipeline(OpPassManager &passes, const LoweringOptions &options) {
  passes.addPass(createTritonToVIRPass(options));
}

void buildVIRToLLVMPipeline(OpPassManager &passes, const LoweringOptions &options) {
  passes.addPass(createVIRToLLVMPass(*options.unit));
}

} // namespace tilewire
