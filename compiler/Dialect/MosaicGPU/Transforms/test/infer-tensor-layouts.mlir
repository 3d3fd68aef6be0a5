// RUN: tilewire-opt --mosaic-extract-kernel --mosaic-infer-tensor-layouts --split-input-file --verify-diagnostics %s | FileCheck %s

!word = memref<i32, #gpu.address_space<workgroup>>
!matrix = memref<128x8xf32, #mosaic_gpu.tmem>

// Each of the four warps has 32 rows, one to a lane. The least allocation is 32 columns.
// CHECK: tmem_alloc {{.*}} [#mosaic_gpu.cells<lanes = [4, 256, 32, 8], columns = [{{.*}}8, 1{{.*}}], cell = [1, 1]>]
// CHECK: tmem_dealloc {{.*}} {mosaic_gpu.columns = 32 : i64}
func.func @a_lane_for_each_row() {
  %word = "mosaic_gpu.slice_smem"() {offset = 0 : i32} : () -> !word
  %matrix = mosaic_gpu.tmem_alloc smem_ptr(%word : !word) -> !matrix
  mosaic_gpu.tmem_dealloc tmem_ref(%matrix : !matrix)
  return
}

// -----

!word = memref<i32, #gpu.address_space<workgroup>>
!matrix = memref<128x8xf32, #mosaic_gpu.tmem>

func.func @leak() {
  %word = "mosaic_gpu.slice_smem"() {offset = 0 : i32} : () -> !word
  // expected-error @+1 {{is never freed}}
  %matrix = mosaic_gpu.tmem_alloc smem_ptr(%word : !word) -> !matrix
  return
}
