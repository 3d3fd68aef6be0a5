// One parser reads the spellings of every supported Triton, and prints what it can read again.
// RUN: tilewire-opt %s | tilewire-opt | FileCheck %s

// CHECK-LABEL: tt.func public @spellings(%{{.*}}: !tt.ptr<f32>, %{{.*}}: !tt.ptr<f32>, %{{.*}}: !tt.ptr<i32>
tt.func public @spellings(%old: !tt.ptr<f32, 1>, %new: !tt.ptr<f32, "constant">, %flag: !tt.ptr<i32>, %mask: i1) {
  // CHECK: tt.load %{{.*}}, %{{.*}} {isVolatile = true} : !tt.ptr<f32>
  %0 = tt.load %old, %mask cacheModifier = ca evictionPolicy = evict_last {isVolatile = true} : !tt.ptr<f32>
  // CHECK: tt.load %{{.*}} : !tt.ptr<f32>
  %1 = tt.load %new {cachePolicy = #tt.cache_policy<cache_modifier = ca, eviction_policy = evict_last>} : !tt.ptr<f32, "constant">
  // CHECK: tt.store
  tt.store %old, %1 cacheModifier = cs : !tt.ptr<f32>
  // CHECK: gpu.barrier
  // CHECK: ttg.barrier
  gpu.barrier
  ttg.barrier local|global_read
  // CHECK: tt.atomic_rmw fadd, acq_rel, gpu
  %2 = tt.atomic_rmw fadd, acq_rel, gpu, %old, %0, %mask : (!tt.ptr<f32>, f32, i1) -> f32
  // CHECK: tt.atomic_poll acquire, sys
  %id = tt.get_program_id z : i32
  %3 = tt.atomic_poll acquire, sys, %flag, %id : !tt.ptr<i32>, i32 -> i1
  tt.return
}
