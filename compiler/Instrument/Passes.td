include "compiler/Support/PassBase.td"

def Instrument : ModulePass<"tt-instrument",
    "Report each access, each call of the device library and each poll to the checker"> {
  let description = [{ This takes kernels whose types are erased. }];
  let dependentDialects = ["::mlir::LLVM::LLVMDialect"];
}
