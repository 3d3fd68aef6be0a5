// RUN: tilewire-opt %s | tilewire-opt | FileCheck %s

// CHECK-LABEL: @types
// CHECK-SAME: !vir.vec<?xf32>, !vir.vec<2x?xi32>, !vir.vec<?xi8, m4>, !vir.vec<?xi64, f2>
func.func private @types(!vir.vec<?xf32>, !vir.vec<2x?xi32>, !vir.vec<?xi8, m4>, !vir.vec<?xi64, #vir.sf<f2>>)

// The operations that buddy-mlir's dialect has too.
// CHECK-LABEL: @shared
func.func @shared(%n: index, %row: index, %m: memref<?x?xf16>, %scale: f32) -> f32 {
  %sum = vir.set_vl %n : index {
    // CHECK: vir.load %{{.*}}[%{{.*}}, %{{.*}}] : memref<?x?xf16> -> !vir.vec<?xf16>
    %x = vir.load %m[%row, %row] : memref<?x?xf16> -> !vir.vec<?xf16>
    %wide = vir.extf %x : !vir.vec<?xf16> -> !vir.vec<?xf32>
    // CHECK: vir.constant {value = 1.000000e+00 : f32} : !vir.vec<?xf32>
    %one = vir.constant {value = 1.0 : f32} : !vir.vec<?xf32>
    %s = vir.broadcast %scale : f32 -> !vir.vec<?xf32>
    %y = vir.fma %wide, %s, %one : !vir.vec<?xf32>
    %less = arith.cmpf olt, %y, %one : !vir.vec<?xf32>
    // CHECK: vir.select {{.*}} : !vir.vec<?xi1>, !vir.vec<?xf32>
    %z = vir.select %less, %one, %y : !vir.vec<?xi1>, !vir.vec<?xf32>
    %narrow = vir.truncf %z : !vir.vec<?xf32> -> !vir.vec<?xf16>
    vir.store %narrow, %m[%row, %row] : !vir.vec<?xf16> -> memref<?x?xf16>
    // CHECK: vir.reduce {{.*}} {kind = "add"} : !vir.vec<?xf32>, f32 -> f32
    %r = vir.reduce %z, %scale {kind = "add"} : !vir.vec<?xf32>, f32 -> f32
    vector.yield %r : f32
  } -> f32
  return %sum : f32
}

// CHECK-LABEL: @added
func.func @added(%n: index, %p: !llvm.ptr, %stride: index) {
  vir.set_vl %n {lanes = 16} : index {
    %i = vir.iota : !vir.vec<?xi64>
    %mask = vir.trunci %i : !vir.vec<?xi64> -> !vir.vec<?xi1>
    // CHECK: vir.load %{{.*}}[] stride %{{.*}} mask %{{.*}} other %{{.*}} :
    %a = vir.load %p[] stride %stride mask %mask other %i : !llvm.ptr -> !vir.vec<?xi64>
    // CHECK: vir.gather %{{.*}} mask %{{.*}} :
    %x = vir.gather %a mask %mask : !vir.vec<?xi64> -> !vir.vec<?xf32>
    %y = vir.scan %x {kind = "add"} : !vir.vec<?xf32>
    // CHECK: vir.call "sinf"(
    %z = vir.call "sinf"(%y) : (!vir.vec<?xf32>) -> !vir.vec<?xf32>
    vir.scatter %z, %a : !vir.vec<?xf32> -> !vir.vec<?xi64>
    vector.yield
  }
  return
}
