; RUN: tilewire-opt --llvm-pass=forward-program %s | FileCheck %s

declare ptr @tilewire_current_program()

; CHECK-LABEL: @k.run
; CHECK-NEXT: ret ptr %program
define ptr @k.run(ptr %slots, ptr %program) "tilewire-entry"="k" {
  %current = call ptr @tilewire_current_program()
  ret ptr %current
}

; CHECK-LABEL: @not_inlined
; CHECK-NEXT: call ptr @tilewire_current_program()
define ptr @not_inlined() {
  %current = call ptr @tilewire_current_program()
  ret ptr %current
}
