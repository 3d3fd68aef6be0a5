// RUN: tilewire-opt --convert-core-to-llvm %s | FileCheck %s

// CHECK: llvm.func @add(%arg0: i64) -> i64 attributes {passthrough = {{\[\[}}"tilewire-arena-bytes", "64"]]}
// CHECK-NEXT: %[[SUM:.*]] = llvm.add %arg0, %arg0
// CHECK-NEXT: llvm.return %[[SUM]]
func.func @add(%x: index) -> index attributes {passthrough = [["tilewire-arena-bytes", "64"]]} {
  %sum = arith.addi %x, %x : index
  return %sum : index
}
