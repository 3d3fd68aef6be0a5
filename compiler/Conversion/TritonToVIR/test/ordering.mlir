// RUN: tilewire-opt --triton-to-dynamic-vector %s | FileCheck %s

// A load does not wait for its reader across a call with effects.
// CHECK-LABEL: func.func @across_a_call
// CHECK: %[[BUFFER:.*]] = vir.alloc 64
// CHECK: vir.store %{{.*}}, %[[BUFFER]][]
// CHECK: llvm.call @signal()
// CHECK: vir.load %[[BUFFER]][]
tt.func public @across_a_call(%p: !tt.ptr<f32>) {
  %i = tt.make_range {start = 0 : i32, end = 16 : i32} : tensor<16xi32>
  %ps = tt.splat %p : !tt.ptr<f32> -> tensor<16x!tt.ptr<f32>>
  %at = tt.addptr %ps, %i : tensor<16x!tt.ptr<f32>>, tensor<16xi32>
  %x = tt.load %at : tensor<16x!tt.ptr<f32>>
  %0 = tt.extern_elementwise {libname = "", libpath = "", pure = false, symbol = "signal"} : () -> i32
  tt.store %at, %x : tensor<16x!tt.ptr<f32>>
  tt.return
}
