// RUN: tilewire-opt --tt-carry-offsets %s | FileCheck %s

// CHECK: @kernel(%[[FIRST:.*]]: tensor<8xi32>, %[[N:.*]]: i32)
// CHECK: %[[TOTAL:.*]] = scf.for {{.*}} iter_args(%[[OFFSET:.*]] = %c0_i32) -> (i32)
// CHECK: %[[NEXT:.*]] = arith.addi %[[N]], %[[OFFSET]] : i32
// CHECK-NEXT: scf.yield %[[NEXT]]
// CHECK: %[[SPLAT:.*]] = tt.splat %[[TOTAL]]
// CHECK-NEXT: arith.addi %[[FIRST]], %[[SPLAT]]
tt.func private @kernel(%first: tensor<8xi32>, %n: i32) {
  %step = tt.splat %n : i32 -> tensor<8xi32>
  %last = scf.for %i = %n to %n step %n iter_args(%at = %first) -> tensor<8xi32> : i32 {
    %next = arith.addi %at, %step : tensor<8xi32>
    scf.yield %next : tensor<8xi32>
  }
  tt.return
}
