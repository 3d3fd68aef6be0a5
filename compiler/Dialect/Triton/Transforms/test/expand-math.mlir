// RUN: tilewire-opt --tt-expand-math=unit=avx2 --split-input-file --verify-diagnostics %s | FileCheck %s

// A narrow float is computed in f32, and rounded back.
// CHECK-LABEL: @half
// CHECK-COUNT-2: arith.extf %arg0 : f16 to f32
// CHECK-NEXT: %[[SUM:.*]] = arith.addf {{.*}} : f32
// CHECK-NEXT: arith.truncf %[[SUM]] : f32 to f16
tt.func public @half(%x: f16) {
  %sum = arith.addf %x, %x : f16
  tt.return
}

// CHECK-LABEL: @exponential
// CHECK-NOT: math.exp
// CHECK: math.fma
// CHECK-NOT: math.exp
tt.func public @exponential(%x: f32) {
  %y = math.exp %x : f32
  tt.return
}

// -----

tt.func public @unknown(%x: f32) {
  // expected-error @+1 {{`__nv_nothingf` is not available on the CPU}}
  %y = tt.extern_elementwise %x {libname = "", libpath = "", pure = true, symbol = "__nv_nothingf"} : (f32) -> f32
  tt.return
}
