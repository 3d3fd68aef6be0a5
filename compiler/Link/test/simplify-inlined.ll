; RUN: tilewire-opt --llvm-pass=simplify-inlined %s | FileCheck %s --implicit-check-not=@send

; CHECK: ret void
declare void @send()
define void @kernel() {
  br i1 false, label %remote, label %done
remote:
  call void @send()
  br label %done
done:
  ret void
}
