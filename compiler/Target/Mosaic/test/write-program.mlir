// RUN: tilewire-opt --mosaic-write-program %s | FileCheck %s

#launch = #mosaic_gpu.launch<grid = [1, 1, 1], cluster = [1, 1, 1], block = [128, 1, 1]>

// The program has one type, i32, one value of it, and the kernel with one operation.
// CHECK: mosaic_gpu.program = "tilewire-mosaic 1 {{-?[0-9]+}} 1 0 3 i321 0 0 1 0 6 kernel
// CHECK-SAME: 14 arith.constant10  at k.py:30 1 0 1 5 value0 1 7 0 "
// CHECK-NOT: func.func
func.func @seven() attributes {mosaic_gpu.launch = #launch, mosaic_gpu.target = "cpu"} {
  %7 = arith.constant 7 : i32 loc("k.py":3:1)
  return
}
