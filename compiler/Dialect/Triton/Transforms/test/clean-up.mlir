// RUN: tilewire-opt --tt-clean-up %s | FileCheck %s

// CHECK: tt.func
// CHECK-NEXT: %[[SUM:.*]] = arith.addi
// CHECK-NEXT: tt.store %arg0, %[[SUM]]
// CHECK-NEXT: tt.store %arg0, %[[SUM]]
tt.func public @kernel(%p: !tt.ptr<i32>, %x: i32) {
  %unused = arith.muli %x, %x : i32
  %sum = arith.addi %x, %x : i32
  %same = arith.addi %x, %x : i32
  tt.store %p, %sum : !tt.ptr<i32>
  tt.store %p, %same : !tt.ptr<i32>
  tt.return
}
