// RUN: tilewire-opt --vir-lower-kernel-interface %s | FileCheck %s

// CHECK-LABEL: func.func @one_after_another(%{{.*}}: i32, %{{.*}}: !llvm.ptr)
// CHECK-SAME: ["tilewire-arena-bytes", "256"]
func.func @one_after_another(%x: i32) attributes {vir.kernel} {
  %a = vir.alloc 256
  llvm.store %x, %a : i32, !llvm.ptr
  %b = vir.alloc 100
  llvm.store %x, %b : i32, !llvm.ptr
  return
}

// A buffer that a loop reads lasts until the loop ends.
// CHECK-LABEL: func.func @through_a_loop
// CHECK-SAME: ["tilewire-arena-bytes", "384"]
func.func @through_a_loop(%n: i32) attributes {vir.kernel} {
  %a = vir.alloc 256
  scf.for %i = %n to %n step %n : i32 {
    %x = llvm.load %a : !llvm.ptr -> i32
    %b = vir.alloc 100
    llvm.store %x, %b : i32, !llvm.ptr
  }
  return
}
