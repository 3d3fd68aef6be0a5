// RUN: tilewire-opt --mosaic-extract-kernel --mosaic-split-reducing-loads %s | FileCheck %s

!word = memref<i32, #gpu.address_space<workgroup>>
!matrix = memref<128x8xf32, #mosaic_gpu.tmem>

// CHECK: %[[ALL:.*]] = "mosaic_gpu.async_load_tmem"(%{{.*}}) :
// CHECK: %[[SIZES:.*]] = math.absf %[[ALL]]
// CHECK: %[[START:.*]] = arith.constant dense<0xFF800000>
// CHECK: %[[ROWS:.*]] = vector.multi_reduction <maximumf>, %[[SIZES]], %[[START]] [1]
// CHECK: "mosaic_gpu.vector_store"(%[[ROWS]], %arg0)
func.func @absmax(%out: memref<128xf32>) {
  %word = "mosaic_gpu.slice_smem"() {offset = 0 : i32} : () -> !word
  %matrix = mosaic_gpu.tmem_alloc smem_ptr(%word : !word) -> !matrix
  %all, %rows = "mosaic_gpu.async_load_tmem"(%matrix) {reduce = 3 : i32} : (!matrix) -> (vector<128x8xf32>, vector<128xf32>)
  "mosaic_gpu.vector_store"(%rows, %out) : (vector<128xf32>, memref<128xf32>) -> ()
  return
}
