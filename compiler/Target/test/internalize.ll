; RUN: tilewire-opt --llvm-pass=internalize %s | FileCheck %s

; CHECK: @state = internal global
; CHECK: define internal void @helper()
; CHECK: define void @k.run()
@state = global i32 0
define void @helper() {
  ret void
}
define void @k.run() "tilewire-entry"="k" {
  ret void
}
