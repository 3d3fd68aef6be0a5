; RUN: tilewire-opt --llvm-pass=create-descriptors %s | FileCheck %s

; The fields are the ABI's version, the flag of a kernel that waits, and the size of its arena.
; CHECK: @k_kernel = constant {{.*}} { i32 1, i32 1, i64 64, ptr @k.name, ptr @k.run }
; CHECK: define internal void @k.run() {
declare void @tilewire_program_yield()
define void @k.run() "tilewire-arena-bytes"="64" "tilewire-entry"="k" {
  call void @tilewire_program_yield()
  ret void
}
