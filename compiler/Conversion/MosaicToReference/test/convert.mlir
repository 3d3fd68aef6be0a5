// RUN: tilewire-opt --mosaic-extract-kernel --convert-mosaic-to-reference --split-input-file --verify-diagnostics %s | FileCheck %s

#strided = #mosaic_gpu.WGStridedFragLayout<[256], 2>

// The cast learns where each thread's elements are, and its result is marked as the thread's own.
// CHECK: func.func @registers{{.*}} mosaic_gpu.target = "cpu"
// CHECK: unrealized_conversion_cast {{.*}} {fragments = array<i64: 256, 1>, {{.*}} mosaic_gpu.per_thread = [true]}
func.func @registers(%x: memref<256xf32>) {
  %v = "mosaic_gpu.vector_load"(%x) : (memref<256xf32>) -> vector<256xf32>
  "mosaic_gpu.custom_primitive"(%v) ({
  ^bb0(%all: vector<256xf32>):
    %own = builtin.unrealized_conversion_cast %all : vector<256xf32> to vector<2xf32> {layout = #strided}
    mosaic_gpu.return
  }) {in_layouts = [#strided], in_transforms = [], out_layouts = []} : (vector<256xf32>) -> ()
  return
}

// -----

// CHECK: llvm.extractvalue {{.*}} {word = array<i64: 3>}
// CHECK: llvm.getelementptr {{.*}} {element_bytes = array<i64: 2>}
func.func @sizes() {
  %fields = llvm.mlir.poison : !llvm.struct<(array<3 x i64>, ptr)>
  %pointer = llvm.extractvalue %fields[1] : !llvm.struct<(array<3 x i64>, ptr)>
  %next = llvm.getelementptr %pointer[1] : (!llvm.ptr) -> !llvm.ptr, f16
  return
}

// -----

func.func @dynamic(%x: memref<8xf32>) {
  // expected-error @+1 {{the sizes and strides of memref<?xf32> must be static}}
  %y = memref.cast %x : memref<8xf32> to memref<?xf32>
  return
}
