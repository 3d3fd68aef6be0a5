// RUN: tilewire-opt --vir-define-arithmetic %s | FileCheck %s

// CHECK-LABEL: @divide
// CHECK: %[[ZERO:.*]] = arith.cmpi eq
// CHECK: %[[DIVISOR:.*]] = arith.select %[[ZERO]], %c1_i32
// CHECK-NEXT: arith.divui %arg0, %[[DIVISOR]]
func.func @divide(%x: i32, %y: i32) -> i32 {
  %z = arith.divui %x, %y : i32
  return %z : i32
}

// CHECK-LABEL: @shift
// CHECK: %[[DISTANCE:.*]] = arith.minui %arg1, %c31_i32
// CHECK-NEXT: arith.shrsi %arg0, %[[DISTANCE]]
func.func @shift(%x: i32, %y: i32) -> i32 {
  %z = arith.shrsi %x, %y : i32
  return %z : i32
}

// CHECK-LABEL: @convert
// CHECK-NEXT: "llvm.fptosi.sat"(%arg0)
func.func @convert(%x: f32) -> i32 {
  %z = arith.fptosi %x : f32 to i32
  return %z : i32
}
