; RUN: tilewire-opt --llvm-pass=create-entries %s | FileCheck %s

; CHECK: define internal void @k.body(
; CHECK: define void @k.run(ptr {{.*}} %[[SLOTS:.*]], ptr {{.*}} %[[PROGRAM:.*]]) #[[ENTRY:.*]] {
; CHECK-NEXT: %[[SLOT:.*]] = getelementptr inbounds i64, ptr %[[SLOTS]], i32 0
; CHECK-NEXT: %[[X:.*]] = load float, ptr %[[SLOT]]
; CHECK-NEXT: call void @k.body(float %[[X]], ptr %[[PROGRAM]])
; CHECK: attributes #[[ENTRY]] = { "tilewire-arena-bytes"="64" "tilewire-entry"="k" }
define void @k(float %x, ptr %program) "tilewire-arena-bytes"="64" {
  ret void
}
