// RUN: tilewire-opt --mosaic-extract-kernel --split-input-file --verify-diagnostics %s | FileCheck %s

// CHECK-LABEL: func.func @launched(%arg0: memref<4xindex>)
// CHECK-SAME: #mosaic_gpu.launch<grid = [4, 1, 1], cluster = [1, 1, 1], block = [128, 1, 1]>
// CHECK-NOT: gpu.launch
// CHECK: %[[BLOCK:.*]] = gpu.block_id x
// CHECK: memref.store %[[BLOCK]], %arg0[%[[BLOCK]]]
// CHECK-NEXT: return
func.func @launched(%out: memref<4xindex>) {
  %1 = arith.constant 1 : index
  %4 = arith.constant 4 : index
  %128 = arith.constant 128 : index
  gpu.launch blocks(%x, %y, %z) in (%gx = %4, %gy = %1, %gz = %1)
             threads(%i, %j, %k) in (%bx = %128, %by = %1, %bz = %1) {
    memref.store %x, %out[%x] : memref<4xindex>
    gpu.terminator
  }
  return
}

// -----

// What the author claims to have been inferred is dropped.
// CHECK-LABEL: func.func @bare()
// CHECK-SAME: block = [256, 1, 1]>
// CHECK-NEXT: arith.constant dense<0> : vector<128xi32>
func.func @bare() attributes {known_block_size = array<i32: 256, 1, 1>} {
  %v = arith.constant {mosaic_gpu.layouts = [#mosaic_gpu.threads<[0, 0, 0, 0, 0, 0, 0]>]} dense<0> : vector<128xi32>
  return
}

// -----

// expected-error @+1 {{a block is 1 to 8 warpgroups of 128 threads, not 96 threads}}
func.func @ragged() attributes {known_block_size = array<i32: 96, 1, 1>} {
  return
}
