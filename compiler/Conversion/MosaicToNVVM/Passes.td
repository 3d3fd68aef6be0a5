include "compiler/Dialect/MosaicGPU/IR/KernelPass.td"

def ConvertToNVVM : KernelPass<"convert-mosaic-to-nvvm",
    "Rewrite a kernel for warpgroups as the scalar code of one thread"> {
  let dependentDialects = ["::mlir::arith::ArithDialect", "::mlir::LLVM::LLVMDialect",
                           "::mlir::NVVM::NVVMDialect", "::mlir::scf::SCFDialect",
                           "::mlir::vector::VectorDialect"];
}

def LegalizeForLLVM : ModulePass<"mosaic-legalize-for-llvm",
    "Convert one thread's `scf`, `arith` and `math`, so that only `llvm` and `nvvm` remain"> {
  let dependentDialects = ["::mlir::arith::ArithDialect", "::mlir::cf::ControlFlowDialect",
                           "::mlir::LLVM::LLVMDialect"];
}
