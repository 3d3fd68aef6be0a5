// RUN: tilewire-opt --mosaic-extract-kernel --mosaic-infer-layouts --split-input-file --verify-diagnostics %s | FileCheck %s

// With no demand, each thread has 16 bytes in a row.
// CHECK-LABEL: @no_demand
// CHECK: arith.constant {mosaic_gpu.layouts = [#mosaic_gpu.WGSplatFragLayout<[512]>]}
// CHECK: vector_load{{.*}} [#mosaic_gpu.threads<[4, 8, 16, 32, 64, 128, 256]>]
// CHECK: arith.addf {{.*}} [#mosaic_gpu.threads<[4, 8, 16, 32, 64, 128, 256]>]
func.func @no_demand(%x: memref<512xf32>) {
  %one = arith.constant dense<1.0> : vector<512xf32>
  %v = "mosaic_gpu.vector_load"(%x) : (memref<512xf32>) -> vector<512xf32>
  %sum = arith.addf %v, %one : vector<512xf32>
  return
}

// -----

// A demand reaches back through a loop. Its entries are for its result, its counter and its argument.
// CHECK-LABEL: @through_a_loop
// CHECK: vector_load{{.*}}[[LAYOUT:#mosaic_gpu.threads<.1, 2, 4, 8, 16, 32, 64.>]]
// CHECK: } {mosaic_gpu.layouts = {{.}}[[LAYOUT]], unit, [[LAYOUT]]{{.}}}
func.func @through_a_loop(%x: memref<512xf32>) {
  %1 = arith.constant 1 : index
  %v = "mosaic_gpu.vector_load"(%x) : (memref<512xf32>) -> vector<512xf32>
  %last = scf.for %i = %1 to %1 step %1 iter_args(%each = %v) -> vector<512xf32> {
    scf.yield %each : vector<512xf32>
  }
  %cast = mosaic_gpu.layout_cast x(%last : vector<512xf32>) {new_layout = #mosaic_gpu.WGStridedFragLayout<[512], 1>}
  return
}

// -----

func.func @conflict(%x: memref<512xf32>) {
  %v = "mosaic_gpu.vector_load"(%x) : (memref<512xf32>) -> vector<512xf32>
  // expected-note @+1 {{gives it the layout <lanes (1) (2) (4) (8) (16); warps (32) (64)>}}
  %a = mosaic_gpu.layout_cast x(%v : vector<512xf32>) {new_layout = #mosaic_gpu.WGStridedFragLayout<[512], 1>}
  // expected-error @+1 {{for a vector that already has another}}
  %b = mosaic_gpu.layout_cast x(%v : vector<512xf32>) {new_layout = #mosaic_gpu.WGStridedFragLayout<[512], 2>}
  %sum = arith.addf %a, %b : vector<512xf32>
  return
}
