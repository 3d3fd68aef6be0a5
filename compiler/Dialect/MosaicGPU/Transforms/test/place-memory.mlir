// RUN: tilewire-opt --mosaic-extract-kernel --mosaic-place-memory --split-input-file --verify-diagnostics %s | FileCheck %s

!word = memref<i32, #gpu.address_space<workgroup>>
!tile = memref<16x128xf16, #gpu.address_space<workgroup>>

// The scoped buffer follows the slice, at the 1,024 bytes that its swizzle needs.
// CHECK: func.func @scoped() {{.*}} shared_bytes = 5120>
// CHECK: slice_smem{{.*}} [#mosaic_gpu.placement<address = 8>]
// CHECK: [#mosaic_gpu.placement<address = 1024, swizzle = 128, tiled = true, order = [2, 1024, 8, 64, 2, 512, 64, 1]>]
func.func @scoped() {
  %word = "mosaic_gpu.slice_smem"() {offset = 8 : i32} : () -> !word
  "mosaic_gpu.run_scoped"() ({
  ^bb0(%tile: !tile):
    %0 = "mosaic_gpu.with_transforms"(%tile) {transforms = [#mosaic_gpu.tile<[8, 64]>, #mosaic_gpu.swizzle<128>]} : (!tile) -> !tile
    mosaic_gpu.return
  }) {buffer_attrs = [#mosaic_gpu.smem_alloc]} : () -> ()
  return
}

// -----

func.func @too_large() {
  // expected-error @+1 {{the kernel needs 262144 bytes of shared memory, but a block has 232448}}
  %0 = "mosaic_gpu.slice_smem"() {offset = 0 : i32} : () -> memref<65536xf32, #gpu.address_space<workgroup>>
  return
}
