; RUN: tilewire-opt --llvm-pass=optimize %s | FileCheck %s

; CHECK: entry:
; CHECK-NEXT: getelementptr
; CHECK: loop:
; CHECK-NEXT: store volatile
define void @kernel(ptr %p, i64 %offset) {
entry:
  br label %loop
loop:
  %at = getelementptr i8, ptr %p, i64 %offset
  store volatile i8 0, ptr %at
  br label %loop
}
