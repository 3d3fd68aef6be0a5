; RUN: tilewire-opt --llvm-pass=define-bf16-libcalls %s | FileCheck %s

; CHECK: define internal bfloat @__truncsfbf2(float
; CHECK: define internal bfloat @__truncdfbf2(double
define bfloat @round(float %x) {
  %y = fptrunc float %x to bfloat
  ret bfloat %y
}
