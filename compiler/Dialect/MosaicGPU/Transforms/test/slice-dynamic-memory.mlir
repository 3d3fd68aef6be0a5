// RUN: tilewire-opt --mosaic-extract-kernel --mosaic-slice-dynamic-memory --split-input-file --verify-diagnostics --mlir-print-op-generic %s | FileCheck %s

!bytes = memref<?xi8, #gpu.address_space<workgroup>>
!tile = memref<8xf32, #gpu.address_space<workgroup>>

// CHECK: %[[ALL:.*]] = "mosaic_gpu.slice_smem"() <{offset = 0 : i32}> : () -> memref<512xi8,
// CHECK: "mosaic_gpu.slice_smem"() <{offset = 128 : i32}> : () -> memref<8xf32,
// CHECK: "memref.view"(%[[ALL]],
func.func @views() {
  %one = arith.constant 1 : index
  %threads = arith.constant 128 : index
  %size = arith.constant 512 : i32
  gpu.launch blocks(%x, %y, %z) in (%gx = %one, %gy = %one, %gz = %one)
      threads(%i, %j, %k) in (%bx = %threads, %by = %one, %bz = %one)
      dynamic_shared_memory_size %size {
    %memory = gpu.dynamic_shared_memory : !bytes
    %fixed = memref.view %memory[%threads][] : !bytes to !tile
    %moving = memref.view %memory[%x][] : !bytes to !tile
    gpu.terminator
  }
  return
}

// -----

!bytes = memref<?xi8, #gpu.address_space<workgroup>>

func.func @no_size() {
  %x = gpu.block_id x
  // expected-error @+1 {{needs a `gpu.launch` that gives its size}}
  %memory = gpu.dynamic_shared_memory : !bytes
  %byte = memref.load %memory[%x] : !bytes
  return
}
