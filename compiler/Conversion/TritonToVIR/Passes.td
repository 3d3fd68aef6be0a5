include "compiler/Support/PassBase.td"

def LowerTensors : ModulePass<"tt-lower-tensors",
    "Replace the operations on tensors by fused loops over dynamic vectors"> {
  let options = [UnitOption];
  let dependentDialects = ["::tilewire::vir::VIRDialect"];
}

def LowerScalars : ModulePass<"tt-lower-scalars",
    "Replace the `tt` operations on scalars, and make each kernel a `func.func`"> {
  let dependentDialects = ["::mlir::func::FuncDialect", "::tilewire::vir::VIRDialect"];
}
