// RUN: tilewire-opt --mosaic-write-gpu-kernel %s | FileCheck %s

// The name, the target, the sizes of the launch, and one parameter of 8 floats come before the PTX.
// CHECK: mosaic_gpu.program = "tilewire-mosaic-gpu 2 {{-?[0-9]+}} 5 empty6 sm_90a90 4 1 1 1 1 1 128 1 1 16 0 1 3 f3232 1 8
// CHECK-SAME: .target sm_90a
// CHECK-SAME: .entry mosaic_kernel
// CHECK-NOT: llvm.func
module attributes {mosaic_gpu.interface = #mosaic_gpu.interface<symbol = "empty", target = "sm_90a",
    launch = <grid = [4, 1, 1], cluster = [1, 1, 1], block = [128, 1, 1], shared_bytes = 16>,
    signature = (memref<8xf32>) -> (), least_pes = 0, symmetric = [], traps = [], tensor_maps = []>} {
  llvm.func @mosaic_kernel(%x: !llvm.ptr) attributes {nvvm.kernel} {
    llvm.return
  }
}
