// RUN: tilewire-opt --tt-structure-control-flow --split-input-file --verify-diagnostics %s | FileCheck %s

// An early return becomes a branch, and the call is inlined.
// CHECK-NOT: @put
// CHECK: tt.func public @early(%[[P:.*]]: !tt.ptr<i32>, %[[X:.*]]: i32, %[[DONE:.*]]: i1)
// CHECK: scf.if %[[DONE]] {
// CHECK-NEXT: } else {
// CHECK-NEXT: tt.store %[[P]], %[[X]]
// CHECK-NEXT: }
// CHECK-NEXT: tt.return
tt.func private @put(%p: !tt.ptr<i32>, %x: i32) {
  tt.store %p, %x : !tt.ptr<i32>
  tt.return
}
tt.func public @early(%p: !tt.ptr<i32>, %x: i32, %done: i1) {
  cf.cond_br %done, ^leave, ^work
^leave:
  tt.return
^work:
  tt.call @put(%p, %x) : (!tt.ptr<i32>, i32) -> ()
  tt.return
}

// -----

// expected-error @+1 {{`forever` is recursive}}
tt.func public @forever() {
  tt.call @forever() : () -> ()
  tt.return
}
