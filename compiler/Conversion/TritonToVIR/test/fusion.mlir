// RUN: tilewire-opt --triton-to-dynamic-vector %s | FileCheck %s

// The mask becomes the loop's length, and the producers run inside the reduction's loop.
// CHECK-LABEL: func.func @sum_of_squares
// CHECK-NOT: vir.alloc
// CHECK: vir.set_vl
// CHECK-NEXT: %[[X:.*]] = vir.load %{{.*}}[] : !llvm.ptr -> !vir.vec<?xf32>
// CHECK-NEXT: %[[SQUARE:.*]] = arith.mulf %[[X]], %[[X]]
// CHECK-NEXT: vir.reduce %[[SQUARE]]
// CHECK-NOT: vir.set_vl
// CHECK: return
tt.func public @sum_of_squares(%p: !tt.ptr<f32>, %n: i32) {
  %zero = arith.constant dense<0.0> : tensor<65536xf32>
  %i = tt.make_range {start = 0 : i32, end = 65536 : i32} : tensor<65536xi32>
  %ns = tt.splat %n : i32 -> tensor<65536xi32>
  %mask = arith.cmpi slt, %i, %ns : tensor<65536xi32>
  %ps = tt.splat %p : !tt.ptr<f32> -> tensor<65536x!tt.ptr<f32>>
  %at = tt.addptr %ps, %i : tensor<65536x!tt.ptr<f32>>, tensor<65536xi32>
  %x = tt.load %at, %mask, %zero : tensor<65536x!tt.ptr<f32>>
  %square = arith.mulf %x, %x : tensor<65536xf32>
  %sum = "tt.reduce"(%square) <{axis = 0 : i32}> ({
  ^bb0(%a: f32, %b: f32):
    %c = arith.addf %a, %b : f32
    tt.reduce.return %c : f32
  }) : (tensor<65536xf32>) -> f32
  tt.store %p, %sum : !tt.ptr<f32>
  tt.return
}

// A costly value with two readers is stored, by the loop that reduces it.
// CHECK-LABEL: func.func @normalize
// CHECK: %[[BUFFER:.*]] = vir.alloc 256
// CHECK: vir.set_vl
// CHECK: vir.call "costly"
// CHECK-NEXT: vir.store %{{.*}}, %[[BUFFER]][]
// CHECK-NEXT: vir.reduce
// CHECK: vir.set_vl
// CHECK-NEXT: vir.load %[[BUFFER]][]
// CHECK-NOT: vir.call
tt.func public @normalize(%p: !tt.ptr<f32>) {
  %i = tt.make_range {start = 0 : i32, end = 64 : i32} : tensor<64xi32>
  %ps = tt.splat %p : !tt.ptr<f32> -> tensor<64x!tt.ptr<f32>>
  %at = tt.addptr %ps, %i : tensor<64x!tt.ptr<f32>>, tensor<64xi32>
  %x = tt.load %at : tensor<64x!tt.ptr<f32>>
  %y = tt.extern_elementwise %x {libname = "", libpath = "", pure = true, symbol = "costly"} : (tensor<64xf32>) -> tensor<64xf32>
  %sum = "tt.reduce"(%y) <{axis = 0 : i32}> ({
  ^bb0(%a: f32, %b: f32):
    %c = arith.addf %a, %b : f32
    tt.reduce.return %c : f32
  }) : (tensor<64xf32>) -> f32
  %sums = tt.splat %sum : f32 -> tensor<64xf32>
  %z = arith.subf %y, %sums : tensor<64xf32>
  tt.store %at, %z : tensor<64x!tt.ptr<f32>>
  tt.return
}
