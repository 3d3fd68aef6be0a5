// RUN: tilewire-opt --mosaic-avoid-bank-conflicts --split-input-file %s | FileCheck %s

#launch = #mosaic_gpu.launch<grid = [1, 1, 1], cluster = [1, 1, 1], block = [128, 1, 1]>
#row_for_each_thread = #mosaic_gpu.threads<[32, 64, 128, 256, 512, 1024, 2048]>
!tile = memref<128x32xf32, #gpu.address_space<workgroup>>

// The rows are 128 bytes apart, so all lanes would start in the same bank.
// CHECK-LABEL: @by_rows
// CHECK: [#mosaic_gpu.placement<address = 0, swizzle = 128>]
func.func @by_rows() attributes {mosaic_gpu.launch = #launch} {
  %tile = "mosaic_gpu.slice_smem"() {offset = 0 : i32, mosaic_gpu.placements = [#mosaic_gpu.placement<address = 0>]} : () -> !tile
  %v = "mosaic_gpu.vector_load"(%tile) {mosaic_gpu.layouts = [#row_for_each_thread]} : (!tile) -> vector<128x32xf32>
  "mosaic_gpu.vector_store"(%v, %tile) : (vector<128x32xf32>, !tile) -> ()
  return
}

// -----

#launch = #mosaic_gpu.launch<grid = [1, 1, 1], cluster = [1, 1, 1], block = [128, 1, 1]>
#coalesced = #mosaic_gpu.threads<[4, 8, 16, 32, 64, 128, 256]>
!tile = memref<128x32xf32, #gpu.address_space<workgroup>>

// CHECK-LABEL: @no_conflict
// CHECK: [#mosaic_gpu.placement<address = 0>]
func.func @no_conflict() attributes {mosaic_gpu.launch = #launch} {
  %tile = "mosaic_gpu.slice_smem"() {offset = 0 : i32, mosaic_gpu.placements = [#mosaic_gpu.placement<address = 0>]} : () -> !tile
  %v = "mosaic_gpu.vector_load"(%tile) {mosaic_gpu.layouts = [#coalesced]} : (!tile) -> vector<128x32xf32>
  "mosaic_gpu.vector_store"(%v, %tile) : (vector<128x32xf32>, !tile) -> ()
  return
}
