; RUN: tilewire-opt --llvm-pass=link --llvm-library=%S/Inputs/library.ll %s | FileCheck %s --implicit-check-not=@

; CHECK: define i32 @kernel(i32 %x)
; CHECK-NEXT: add i32 %x, %x
declare i32 @twice(i32)
define i32 @kernel(i32 %x) {
  %y = call i32 @twice(i32 %x)
  ret i32 %y
}
