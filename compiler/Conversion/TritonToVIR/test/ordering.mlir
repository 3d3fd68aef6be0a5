// RUN: tilewire-opt --triton-to-dynamic-vector %s | FileCheck %s

// A load does not wait for its reader across a call with effects.
// CHECK-LABEL: func.func @across_a_call
// CHECK: %[[ROOM:.*]] = vir.alloc 64
// CHECK: vir.store %{{.*}}, %[[ROOM]][]
// CHECK: llvm.call @signal()
// CHECK: vir.load %[[ROOM]][]
tt.func public @across_a_call(%p: !tt.ptr<f32>) {
  %i = tt.make_range {start = 0 : i32, end = 16 : i32} : tensor<16xi32>
  %ps = tt.splat %p : !tt.ptr<f32> -> tensor<16x!tt.ptr<f32>>
  %at = tt.addptr %ps, %i : tensor<16x!tt.ptr<f32>>, tensor<16xi32>
  %x = tt.load %at : tensor<16x!tt.ptr<f32>>
  %0 = tt.extern_elementwise {libname = "", libpath = "", pure = false, symbol = "signal"} : () -> i32
  tt.store %at, %x : tensor<16x!tt.ptr<f32>>
  tt.return
}

// CHECK-LABEL: func.func @spin
// CHECK: llvm.cmpxchg {{.*}} acquire acquire
// CHECK: llvm.call @tilewire_program_yield()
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
// CHECK-LABEL: func.func @chase
// CHECK-NOT: tilewire_program_yield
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
