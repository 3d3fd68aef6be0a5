// RUN: tilewire-opt --mosaic-extract-kernel --mosaic-check-target=target=sm_80 --split-input-file --verify-diagnostics %s | FileCheck %s

// CHECK: func.func @empty() {{.*}} mosaic_gpu.target = "sm_80"
func.func @empty() {
  return
}

// -----

func.func @too_new() {
  // expected-error @+1 {{needs hardware that sm_80 does not have}}
  nvvm.wgmma.fence.aligned
  return
}

// -----

func.func @dynamic(%x: memref<8xf32>) {
  // expected-error @+1 {{sizes must be static and positive}}
  %y = memref.cast %x : memref<8xf32> to memref<?xf32>
  return
}

// -----

func.func @missing_operand() {
  // expected-error @+1 {{has constraints that do not match its operands and results}}
  %0 = llvm.inline_asm has_side_effects "mov.u32 $0, $1;", "=r,r" : () -> i32
  return
}
