// RUN: tilewire-opt --tt-instrument %s | FileCheck %s

// A load is reported with its line, its width and the argument that it belongs to.
// CHECK: llvm.mlir.global {{.*}}"load at k.py:3\00"
// CHECK: %[[ADDRESS:.*]] = llvm.ptrtoint %arg0
// CHECK: tt.extern_elementwise %{{.*}}, %{{.*}}, %c4_i64, %[[ADDRESS]] {{.*}} "tilewire_check_access"
// CHECK: tt.extern_elementwise %[[ADDRESS]], {{.*}} "tilewire_check_tile"
// CHECK-NEXT: tt.load
tt.func public @kernel(%p: !llvm.ptr) {
  %address = llvm.ptrtoint %p : !llvm.ptr to i64
  %at = tt.int_to_ptr %address : i64 -> !tt.ptr<i32>
  %x = tt.load %at : !tt.ptr<i32> loc("k.py":3:0)
  tt.return
}
