// RUN: tilewire-opt --convert-mosaic-to-nvvm --split-input-file --verify-diagnostics %s | FileCheck %s

#launch = #mosaic_gpu.launch<grid = [1, 1, 1], cluster = [1, 1, 1], block = [128, 1, 1]>
#pairs = #mosaic_gpu.threads<[2, 4, 8, 16, 32, 64, 128]>

// A thread has two neighbours, which it loads at once.
// CHECK: mosaic_gpu.interface<symbol = "negate", target = "sm_90a"
// CHECK-SAME: signature = (memref<256xf32>) -> ()
// CHECK: llvm.func @mosaic_kernel
// CHECK: llvm.load {{.*}} {alignment = 8 : i64} : !llvm.ptr -> vector<2xi32>
// CHECK-COUNT-2: arith.negf %{{[0-9]+}} : f32
// CHECK-NOT: arith.negf
func.func @negate(%x: memref<256xf32>) attributes {mosaic_gpu.launch = #launch, mosaic_gpu.target = "sm_90a"} {
  %v = "mosaic_gpu.vector_load"(%x) {mosaic_gpu.layouts = [#pairs]} : (memref<256xf32>) -> vector<256xf32>
  %w = arith.negf %v {mosaic_gpu.layouts = [#pairs]} : vector<256xf32>
  return
}

// -----

#launch = #mosaic_gpu.launch<grid = [1, 1, 1], cluster = [1, 1, 1], block = [128, 1, 1]>
!tile = memref<64xf32, #gpu.address_space<workgroup>>

// The launch learns of the tensor map, of the trap, and that the array must be symmetric on 2 PEs.
// CHECK: least_pes = 2, symmetric = [0]
// CHECK-SAME: traps = ["{{.*}}convert.mlir:{{[0-9]+}}: 'mosaic_gpu.async_store' names PE {}, which the job does not have"]
// CHECK-SAME: #mosaic_gpu.tensor_map<parameter = 0, offset = 0, type = 2, swizzle = 16, sizes = [256, 1], {{.*}} box = [64, 1]
// CHECK: cp.async.bulk.tensor.2d.global.shared::cta
func.func @send(%x: memref<256xf32>) attributes {mosaic_gpu.launch = #launch, mosaic_gpu.target = "sm_90a"} {
  %0 = arith.constant 0 : i32
  %1 = arith.constant 1 : i32
  %tile = "mosaic_gpu.slice_smem"() {offset = 0 : i32, mosaic_gpu.placements = [#mosaic_gpu.placement<address = 0>]} : () -> !tile
  "mosaic_gpu.async_store"(%tile, %x, %0, %1) {slice_lengths = array<i64: 64>, operandSegmentSizes = array<i32: 1, 1, 1, 0, 1>}
      : (!tile, memref<256xf32>, i32, i32) -> ()
  return
}

// -----

#launch = #mosaic_gpu.launch<grid = [1, 1, 1], cluster = [1, 1, 1], block = [128, 1, 1]>

func.func @no_layout(%x: memref<256xf32>) attributes {mosaic_gpu.launch = #launch, mosaic_gpu.target = "sm_90a"} {
  // expected-error @+1 {{needs the passes that infer layouts and place memory to run first}}
  %v = "mosaic_gpu.vector_load"(%x) : (memref<256xf32>) -> vector<256xf32>
  return
}
