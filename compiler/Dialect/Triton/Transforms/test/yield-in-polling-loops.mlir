// RUN: tilewire-opt --tt-yield-in-polling-loops %s | FileCheck %s

// CHECK-LABEL: @spin
// CHECK: } do {
// CHECK-NEXT: tt.yield_program
tt.func public @spin(%lock: !tt.ptr<i32>, %free: i32, %taken: i32) {
  scf.while : () -> () {
    %seen = tt.atomic_cas acquire, gpu, %lock, %free, %taken : (!tt.ptr<i32>, i32, i32) -> i32
    %again = arith.cmpi ne, %seen, %free : i32
    scf.condition(%again)
  } do {
    scf.yield
  }
  tt.return
}

// Following a list is not waiting, so this kernel needs no fibers.
// CHECK-LABEL: @chase
// CHECK-NOT: tt.yield_program
tt.func public @chase(%next: !tt.ptr<i32>, %end: i32) {
  %last = scf.while (%node = %end) : (i32) -> i32 {
    %at = tt.addptr %next, %node : !tt.ptr<i32>, i32
    %following = tt.load %at : !tt.ptr<i32>
    %again = arith.cmpi ne, %following, %end : i32
    scf.condition(%again) %following : i32
  } do {
  ^bb0(%node: i32):
    scf.yield %node : i32
  }
  tt.store %next, %last : !tt.ptr<i32>
  tt.return
}
