; RUN: tilewire-opt --llvm-pass=link-kernel --llvm-library=%S/../../Link/test/Inputs/library.ll %s | FileCheck %s
; RUN: not tilewire-opt --llvm-pass=link-kernel %s 2>&1 | FileCheck %s --check-prefix=ALONE

; CHECK: add i32 %x, %x
; CHECK-NEXT: call void @tilewire_program_yield()
; ALONE: in @kernel: error: no library defines `twice`
declare i32 @twice(i32)
declare void @tilewire_program_yield()
define i32 @kernel(i32 %x) {
  %y = call i32 @twice(i32 %x)
  call void @tilewire_program_yield()
  ret i32 %y
}
