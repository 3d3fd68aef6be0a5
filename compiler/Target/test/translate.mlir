// RUN: tilewire-opt --mlir-to-llvmir --llvm-target=riscv64 %s | FileCheck %s
// RUN: tilewire-opt --mlir-to-llvmir --llvm-to-asm --llvm-target=riscv64 %s | FileCheck %s --check-prefix=ASM

// CHECK: target triple = "riscv64-unknown-linux-gnu"
// CHECK: define i64 @twice(i64 %0)
// ASM: add a0, a0, a0
llvm.func @twice(%x: i64) -> i64 {
  %sum = llvm.add %x, %x : i64
  llvm.return %sum : i64
}
