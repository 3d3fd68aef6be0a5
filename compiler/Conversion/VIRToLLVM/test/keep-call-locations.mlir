// RUN: tilewire-opt --keep-call-locations --mlir-print-debuginfo --mlir-print-local-scope %s | FileCheck %s

// CHECK: llvm.call @linked() : () -> () loc("kernel.py":7:0)
// CHECK-NEXT: llvm.return loc(unknown)
// CHECK-NEXT: di_subprogram
llvm.func @linked()
llvm.func @kernel() {
  llvm.call @linked() : () -> () loc(callsite("wrapper.py":1:0 at "kernel.py":7:0))
  llvm.return loc("kernel.py":8:0)
} loc("kernel.py":5:0)
