// RUN: tilewire-opt --triton-to-dynamic-vector=check %s | FileCheck %s
// RUN: tilewire-opt --triton-to-dynamic-vector %s | FileCheck %s --check-prefix=PLAIN

// PLAIN-NOT: tilewire_check

// CHECK-DAG: "store at fill.py:7
// CHECK-DAG: "loop at lock.py:3

// Consecutive addresses are reported as one box, before they are used.
// CHECK-LABEL: func.func @fill
// CHECK: llvm.call @tilewire_check_access
// CHECK: llvm.call @tilewire_check_axis
// CHECK: llvm.call @tilewire_check_tile
// CHECK: vir.store
tt.func public @fill(%p: !tt.ptr<i32>) {
  %i = tt.make_range {start = 0 : i32, end = 16 : i32} : tensor<16xi32>
  %ps = tt.splat %p : !tt.ptr<i32> -> tensor<16x!tt.ptr<i32>>
  %at = tt.addptr %ps, %i : tensor<16x!tt.ptr<i32>>, tensor<16xi32>
  tt.store %at, %i : tensor<16x!tt.ptr<i32>> loc("fill.py":7:0)
  tt.return
}

// The checker sees a flag before and after, and each round of a loop that polls it.
// CHECK-LABEL: func.func @spin
// CHECK: llvm.call @tilewire_check_commit
// CHECK: llvm.cmpxchg
// CHECK: llvm.call @tilewire_check_done
// CHECK: llvm.call @tilewire_check_spin
// CHECK: llvm.call @tilewire_program_yield
tt.func public @spin(%lock: !tt.ptr<i32>, %free: i32, %taken: i32) {
  scf.while : () -> () {
    %seen = tt.atomic_cas acquire, gpu, %lock, %free, %taken : (!tt.ptr<i32>, i32, i32) -> i32
    %again = arith.cmpi ne, %seen, %free : i32
    scf.condition(%again)
  } do {
    scf.yield
  } loc("lock.py":3:0)
  tt.return
}
