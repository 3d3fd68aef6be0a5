; RUN: tilewire-opt --llvm-pass=locate-failures %s | FileCheck %s --implicit-check-not=!dbg

; CHECK: @[[TEXT:.*]] = private {{.*}} c"100%%.py:7: bad PE\00"
; CHECK: call {{.*}} @tilewire_program_fail(ptr @[[TEXT]])
@message = constant [7 x i8] c"bad PE\00"
declare void @tilewire_program_fail(ptr, ...)
define void @kernel() !dbg !3 {
  call void (ptr, ...) @tilewire_program_fail(ptr @message), !dbg !DILocation(line: 7, scope: !3)
  ret void
}

!llvm.module.flags = !{!0}
!llvm.dbg.cu = !{!1}
!0 = !{i32 2, !"Debug Info Version", i32 3}
!1 = distinct !DICompileUnit(language: DW_LANG_C, file: !2)
!2 = !DIFile(filename: "100%.py", directory: "")
!3 = distinct !DISubprogram(file: !2, unit: !1, spFlags: DISPFlagDefinition)
