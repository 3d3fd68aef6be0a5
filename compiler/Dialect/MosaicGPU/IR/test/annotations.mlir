// RUN: tilewire-opt --split-input-file --verify-diagnostics %s | tilewire-opt --split-input-file | FileCheck %s

!tile = memref<16x128xf16, #gpu.address_space<workgroup>>
!matrix = memref<128x8xf32, #mosaic_gpu.tmem>

// CHECK: #mosaic_gpu.launch<grid = [4, 2, 1], cluster = [2, 1, 1], block = [256, 1, 1], shared_bytes = 4096, open_ended = true>
// CHECK: #mosaic_gpu.placement<address = 0, swizzle = 128, tiled = true, order = [2, 1024, 8, 64, 2, 512, 64, 1]>
// CHECK: #mosaic_gpu.threads<[8, 16, 32, 64, 128, 256, 512]>
// CHECK: #mosaic_gpu.cells<lanes = [128, 8], columns = [8, 1], cell = [1, 1]>
func.func @round_trip(%matrix: !matrix) attributes {mosaic_gpu.launch = #mosaic_gpu.launch<
    grid = [4, 2, 1], cluster = [2, 1, 1], block = [256, 1, 1], shared_bytes = 4096, open_ended = true>} {
  %tile = "mosaic_gpu.slice_smem"() {offset = 0 : i32, mosaic_gpu.placements = [#mosaic_gpu.placement<
      address = 0, swizzle = 128, tiled = true, order = [2, 1024, 8, 64, 2, 512, 64, 1]>]} : () -> !tile
  %v = "mosaic_gpu.vector_load"(%tile) {mosaic_gpu.layouts = [#mosaic_gpu.threads<[8, 16, 32, 64, 128, 256, 512]>]}
      : (!tile) -> vector<16x128xf16>
  %part = "mosaic_gpu.slice_tmem"(%matrix) {offset = 0 : i32,
      mosaic_gpu.layouts = [#mosaic_gpu.cells<lanes = [128, 8], columns = [8, 1], cell = [1, 1]>]} : (!matrix) -> !matrix
  return
}

// -----

// expected-error @+1 {{a grid cannot be 3 blocks wide, in clusters of 2}}
#launch = #mosaic_gpu.launch<grid = [3, 1, 1], cluster = [2, 1, 1], block = [128, 1, 1]>

// -----

// expected-error @+1 {{must be the launch of a `func.func` of one block}}
func.func private @f() attributes {mosaic_gpu.launch = 1}

// -----

// expected-error @+1 {{a layout has 7 strides, not 2}}
#layout = #mosaic_gpu.threads<[1, 2]>

// -----

// expected-error @+1 {{a swizzle of 16, 32, 64 or 128 bytes}}
#placement = #mosaic_gpu.placement<address = 0, swizzle = 48>

// -----

// expected-error @+1 {{[8, 1, 4] is not pairs of a positive size and a stride}}
#placement = #mosaic_gpu.placement<address = 0, order = [8, 1, 4]>

// -----

// expected-error @+1 {{[0, 1] is not pairs of a positive size and a stride}}
#cells = #mosaic_gpu.cells<lanes = [128, 8], columns = [0, 1], cell = [1, 1]>

// -----

// expected-error @+1 {{an interface needs a known GPU}}
#interface = #mosaic_gpu.interface<symbol = "f", target = "sm_1", signature = () -> (), least_pes = 0,
    launch = <grid = [1, 1, 1], cluster = [1, 1, 1], block = [128, 1, 1]>, symmetric = [], traps = [], tensor_maps = []>

// -----

func.func @too_few_elements(%x: vector<64xf32>) {
  // expected-error @+1 {{which does not suit 'vector<64xf32>'}}
  %y = arith.negf %x {mosaic_gpu.layouts = [#mosaic_gpu.threads<[1, 2, 4, 8, 16, 32, 64]>]} : vector<64xf32>
  return
}

// -----

func.func @too_many_entries(%x: vector<64xf32>) {
  // expected-error @+1 {{`mosaic_gpu.layouts` must be a list of length 1}}
  %y = arith.negf %x {mosaic_gpu.layouts = [unit, unit]} : vector<64xf32>
  return
}
