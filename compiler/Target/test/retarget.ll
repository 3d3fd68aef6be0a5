; RUN: tilewire-opt --llvm-pass=retarget --llvm-target=x86-64-v4 %s | FileCheck %s --check-prefix=X86
; RUN: tilewire-opt --llvm-pass=retarget --llvm-target=riscv64 --llvm-features=+zvl256b %s | FileCheck %s --check-prefix=RVV

; X86: { nounwind "prefer-vector-width"="512" "target-cpu"="x86-64-v4" "target-features" }
; RVV: { nounwind vscale_range(4,1024) "target-cpu"="generic-rv64" "target-features"="{{.*}},+v,+zvl256b" }
define void @library() "tune-cpu"="generic" {
  ret void
}
