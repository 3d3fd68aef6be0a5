// RUN: tilewire-opt --mosaic-extract-kernel --mosaic-infer-transforms --split-input-file --verify-diagnostics %s | FileCheck %s

!tile = memref<64x32xf16, #gpu.address_space<workgroup>>

// A row has 64 bytes, so that is the widest swizzle that fits.
// CHECK: %[[B:.*]] = "mosaic_gpu.slice_smem"
// CHECK-NEXT: "mosaic_gpu.with_transforms"(%[[B]]) <{transforms = [#mosaic_gpu.tile<[8, 32]>, #mosaic_gpu.swizzle<64 : i32>]}>
func.func @product() {
  %b = "mosaic_gpu.slice_smem"() {offset = 0 : i32} : () -> !tile
  %a = arith.constant dense<1.0> : vector<64x64xf16>
  %zero = arith.constant dense<0.0> : vector<64x32xf32>
  %sum = mosaic_gpu.wgmma accumulator(%zero : vector<64x32xf32>) a(%a : vector<64x64xf16>) b(%b : !tile) -> vector<64x32xf32>
  return
}

// -----

!tile = memref<64x32xf16, #gpu.address_space<workgroup>>
!both = memref<128x32xf16, #gpu.address_space<workgroup>>

func.func @written_through_another_slice() {
  // expected-note @+1 {{this slice overlaps it}}
  %both = "mosaic_gpu.slice_smem"() {offset = 0 : i32} : () -> !both
  %ones = arith.constant dense<1.0> : vector<128x32xf16>
  "mosaic_gpu.vector_store"(%ones, %both) : (vector<128x32xf16>, !both) -> ()
  // expected-error @+1 {{cannot share its contents with another slice}}
  %b = "mosaic_gpu.slice_smem"() {offset = 0 : i32} : () -> !tile
  %a = arith.constant dense<1.0> : vector<64x64xf16>
  %zero = arith.constant dense<0.0> : vector<64x32xf32>
  %sum = mosaic_gpu.wgmma accumulator(%zero : vector<64x32xf32>) a(%a : vector<64x64xf16>) b(%b : !tile) -> vector<64x32xf32>
  return
}
