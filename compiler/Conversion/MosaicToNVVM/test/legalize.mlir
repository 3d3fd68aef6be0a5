// RUN: tilewire-opt --mosaic-legalize-for-llvm --split-input-file --verify-diagnostics %s | FileCheck %s

// CHECK: llvm.cond_br %arg0
// CHECK: llvm.fneg %arg1
llvm.func @mosaic_kernel(%condition: i1, %x: f32) {
  scf.if %condition {
    %y = arith.negf %x : f32
  }
  llvm.return
}

// -----

llvm.func @mosaic_kernel(%x: i32) {
  // expected-error @+1 {{is not lowered to PTX yet}}
  %y = math.ipowi %x, %x : i32
  llvm.return
}
