// RUN: tilewire-opt --tt-relax-floats="unit=avx2 fuse-multiply-add" %s | FileCheck %s --check-prefix=FUSED
// RUN: tilewire-opt --tt-relax-floats=unit=rvv %s | FileCheck %s --check-prefix=RVV

// FUSED: arith.mulf %arg0, %arg0 fastmath<contract> : f32
// FUSED: arith.divf %0, %arg0 : f32
// RVV: arith.mulf %arg0, %arg0 : f32
// RVV: arith.divf %0, %arg0 fastmath<arcp> : f32
tt.func public @kernel(%x: f32) {
  %square = arith.mulf %x, %x : f32
  %ratio = arith.divf %square, %x : f32
  tt.return
}
