// RUN: tilewire-opt --mosaic-extract-kernel --mosaic-raise-inline-ptx %s | FileCheck %s

// CHECK: func.func @instructions
func.func @instructions() {
  // CHECK-NEXT: nvvm.cluster.arrive{{$}}
  llvm.inline_asm has_side_effects "barrier.cluster.arrive.release.aligned;", "" : () -> ()
  // CHECK-NEXT: nvvm.cluster.arrive.relaxed
  llvm.inline_asm has_side_effects "barrier.cluster.arrive.relaxed;", "" : () -> ()
  // CHECK-NEXT: nvvm.cluster.wait
  llvm.inline_asm has_side_effects "barrier.cluster.wait.acquire;", "" : () -> ()
  // CHECK-NEXT: nvvm.cp.async.bulk.commit.group
  llvm.inline_asm has_side_effects "cp.async.bulk.commit_group;", "" : () -> ()
  // CHECK-NEXT: nvvm.cp.async.bulk.wait_group 2{{$}}
  llvm.inline_asm has_side_effects "cp.async.bulk.wait_group 2;", "" : () -> ()
  // CHECK-NEXT: nvvm.cp.async.bulk.wait_group 0 {read}
  llvm.inline_asm has_side_effects "cp.async.bulk.wait_group.read 0;", "" : () -> ()
  // CHECK-NEXT: nvvm.setmaxregister increase 232
  llvm.inline_asm has_side_effects "setmaxnreg.inc.sync.aligned.u32 232;", "" : () -> ()
  // CHECK-NEXT: nvvm.setmaxregister decrease 40
  llvm.inline_asm has_side_effects "setmaxnreg.dec.sync.aligned.u32 40;", "" : () -> ()
  // CHECK-NEXT: nvvm.tcgen05.wait <load>
  llvm.inline_asm has_side_effects "tcgen05.wait::ld.sync.aligned;", "" : () -> ()
  // CHECK-NEXT: nvvm.tcgen05.wait <store>
  llvm.inline_asm has_side_effects "tcgen05.wait::st.sync.aligned;", "" : () -> ()
  // CHECK-NEXT: nvvm.wgmma.fence.aligned
  llvm.inline_asm has_side_effects "wgmma.fence.sync.aligned;", "" : () -> ()
  // CHECK-NEXT: nvvm.wgmma.commit.group.sync.aligned
  llvm.inline_asm has_side_effects "wgmma.commit_group.sync.aligned;", "" : () -> ()
  // CHECK-NEXT: nvvm.wgmma.wait.group.sync.aligned 1
  llvm.inline_asm has_side_effects "wgmma.wait_group.sync.aligned 1;", "" : () -> ()
  // CHECK-NEXT: llvm.inline_asm has_side_effects "bar.sync 0;"
  llvm.inline_asm has_side_effects "bar.sync 0;", "" : () -> ()
  return
}
