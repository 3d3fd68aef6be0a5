// RUN: tilewire-opt --tt-lower-tensors --tt-clean-up %s | FileCheck %s --implicit-check-not=tensor

// CHECK: vir.set_vl
// CHECK-NEXT: %[[I:.*]] = vir.iota : !vir.vec<?xi32>
// CHECK: vir.reduce %[[I]], {{.*}} {kind = "add"}
// CHECK: tt.store
tt.func public @kernel(%address: i64) {
  %i = tt.make_range {start = 0 : i32, end = 64 : i32} : tensor<64xi32>
  %sum = "tt.reduce"(%i) <{axis = 0 : i32}> ({
  ^bb0(%a: i32, %b: i32):
    %c = arith.addi %a, %b : i32
    tt.reduce.return %c : i32
  }) : (tensor<64xi32>) -> i32
  %at = tt.int_to_ptr %address : i64 -> !tt.ptr<i32>
  tt.store %at, %sum : !tt.ptr<i32>
  tt.return
}
