// C = A @ B in bf16, for Hopper. matmul.py fills in the sizes.
//
// Each block stays resident and works through tiles of 128 x 256. One warpgroup loads, through a ring
// of four stages, and two multiply 64 rows each. They store a tile while they multiply the next. The
// blocks of a cluster have the same columns, so each loads a part of B for all. The tiling and
// swizzle of A and B are inferred.

#shared = #gpu.address_space<workgroup>
!as = memref<4x128x64xbf16, #shared>
!bs = memref<4x64x256xbf16, #shared>
!cs = memref<2x2x64x64xbf16, #shared>
!a = memref<128x64xbf16, strided<[64, 1], offset: ?>, #shared>
!b = memref<64x256xbf16, strided<[256, 1], offset: ?>, #shared>
!square = memref<64x64xbf16, strided<[64, 1], offset: ?>, #shared>
!barriers = memref<4x!mosaic_gpu.barrier, #shared>
!barrier = memref<!mosaic_gpu.barrier, #shared>
!sum = vector<64x256xf32>
!result = vector<64x256xbf16>

func.func @matmul(%A: memref<${m}x${k}xbf16>, %B: memref<${k}x${n}xbf16>, %C: memref<${m}x${n}xbf16>)
    attributes {known_grid_size = array<i32: $blocks, 1, 1>, known_block_size = array<i32: 384, 1, 1>,
                known_cluster_size = array<i32: $cluster, 1, 1>} {
  %c0 = arith.constant 0 : i32
  %c1 = arith.constant 1 : i32
  %c2 = arith.constant 2 : i32
  %c3 = arith.constant 3 : i32
  %c31 = arith.constant 31 : i32
  %c64 = arith.constant 64 : i32
  %c128 = arith.constant 128 : i32
  %c256 = arith.constant 256 : i32
  %all = arith.constant -1 : i32
  %cluster = arith.constant $cluster : i32
  %clusters = arith.constant $clusters : i32
  %tiles = arith.constant $tiles : i32
  %steps = arith.constant $steps : i32
  %band = arith.constant $band : i32
  %columns = arith.constant $columns : i32

  %as = "mosaic_gpu.slice_smem"() {offset = 0 : i32} : () -> !as
  %bs = "mosaic_gpu.slice_smem"() {offset = 65536 : i32} : () -> !bs
  %plain = "mosaic_gpu.slice_smem"() {offset = 196608 : i32} : () -> !cs
  %cs = "mosaic_gpu.with_transforms"(%plain)
      {transforms = [#mosaic_gpu.tile<[8, 64]>, #mosaic_gpu.swizzle<128 : i32>]} : (!cs) -> !cs
  %fulls = "mosaic_gpu.slice_smem"() {offset = 229376 : i32} : () -> !barriers
  %empties = "mosaic_gpu.slice_smem"() {offset = 229408 : i32} : () -> !barriers
  %full0 = builtin.unrealized_conversion_cast %fulls : !barriers to !llvm.ptr<3>
  %empty0 = builtin.unrealized_conversion_cast %empties : !barriers to !llvm.ptr<3>
  "mosaic_gpu.initialize_barrier"(%full0) {arrival_count = 1, num_barriers = 4 : i32} : (!llvm.ptr<3>) -> ()
  // A stage is empty once each multiplying warp of the cluster has said so, through one thread.
  "mosaic_gpu.initialize_barrier"(%empty0)
      {arrival_count = $readers, num_barriers = 4 : i32, orders_tensor_core = true} : (!llvm.ptr<3>) -> ()
  nvvm.fence.mbarrier.init
  nvvm.cluster.arrive.relaxed
  nvvm.cluster.wait
  // So much may happen before the kernel ahead of this one in the stream has ended.
  nvvm.griddepcontrol wait
  nvvm.griddepcontrol launch_dependents

  %thread = nvvm.read.ptx.sreg.tid.x : i32
  %block = nvvm.read.ptx.sreg.ctaid.x : i32
  %lane = arith.andi %thread, %c31 : i32
  %own = arith.divui %thread, %c128 : i32
  %warpgroup = nvvm.shfl.sync idx %all, %own, %c0, %c31 : i32 -> i32
  %first = arith.divui %block, %cluster : i32
  %rank = arith.remui %block, %cluster : i32
  %loads = arith.cmpi eq, %warpgroup, %c2 : i32

  scf.if %loads {
    nvvm.setmaxregister decrease 40
    scf.for %tile = %first to %tiles step %clusters iter_args(%before = %c0) -> i32 : i32 {
      $place
      // Every other tile is summed from the far end, where the cache still holds the last one's A.
      %turn = arith.divui %tile, %clusters : i32
      %is_backward = arith.trunci %turn : i32 to i1
      %last_step = arith.subi %steps, %c1 : i32
      %after = scf.for %step = %c0 to %steps step %c1 iter_args(%count = %before) -> i32 : i32 {
        $stage
        // A new barrier counts as having ended an odd phase.
        %even = arith.cmpi eq, %lap, %c0 : i32
        %word = llvm.getelementptr %empty0[%stage] : (!llvm.ptr<3>, i32) -> !llvm.ptr<3>, i64
        %empty = builtin.unrealized_conversion_cast %word : !llvm.ptr<3> to !barrier
        mosaic_gpu.wait barrier(%empty : !barrier) parity(%even : i1)
        mosaic_gpu.arrive_expect_tx barrier(%full : !barrier) 49152
        %from_end = arith.subi %last_step, %step : i32
        %at = arith.select %is_backward, %from_end, %step : i32
        %depth = arith.muli %at, %c64 : i32
        "mosaic_gpu.async_load"(%A, %a, %full, %row, %depth) {slice_lengths = array<i64: 128, 64>,
            collective = [], operandSegmentSizes = array<i32: 1, 1, 1, 2, 0, 0>}
            : (memref<${m}x${k}xbf16>, !a, !barrier, i32, i32) -> ()
        "mosaic_gpu.async_load"(%B, %b, %full, %depth, %column) {slice_lengths = array<i64: 64, 256>,
            collective = [0 : i32], operandSegmentSizes = array<i32: 1, 1, 1, 2, 0, 0>}
            : (memref<${k}x${n}xbf16>, !b, !barrier, i32, i32) -> ()
        %next = arith.addi %count, %c1 : i32
        scf.yield %next : i32
      }
      scf.yield %after : i32
    }
  } else {
    nvvm.setmaxregister increase 232
    %zero = arith.constant dense<0.0> : !sum
    %half = arith.muli %warpgroup, %c64 : i32
    %top = arith.index_cast %half : i32 to index
    %mine = arith.index_cast %warpgroup : i32 to index
    %speaks = arith.cmpi ult, %lane, %cluster : i32
    %last:4 = scf.for %tile = %first to %tiles step %clusters
        iter_args(%before = %c0, %finished = %zero, %line = %c0, %left = %c0)
        -> (i32, !sum, i32, i32) : i32 {
      $place
      %has_result = arith.cmpi ne, %before, %c0 : i32
      // The last tile waits in half the registers, so it must be rounded here and no later.
      %rounded = arith.truncf %finished : !sum to !result
      %result = "mosaic_gpu.optimization_barrier"(%rounded) : (!result) -> !result
      %start = "mosaic_gpu.optimization_barrier"(%zero) : (!sum) -> !sum
      %sum, %after = scf.for %step = %c0 to %steps step %c1
          iter_args(%partial = %start, %count = %before) -> (!sum, i32) : i32 {
        $stage
        %odd = arith.cmpi ne, %lap, %c0 : i32
        mosaic_gpu.wait barrier(%full : !barrier) parity(%odd : i1)
        %rows = memref.subview %a[%top, 0] [64, 64] [1, 1] : !a to !square
        %more = mosaic_gpu.wgmma accumulator(%partial : !sum) a(%rows : !square) b(%b : !b) -> !sum
        nvvm.wgmma.commit.group.sync.aligned
        // This product runs on, while the stage of the one before is given back.
        nvvm.wgmma.wait.group.sync.aligned 1
        %later = arith.cmpi ne, %step, %c0 : i32
        scf.if %later {
          $release
        }
        $stores
        %next = arith.addi %count, %c1 : i32
        scf.yield %more, %next : !sum, i32
      }
      nvvm.wgmma.wait.group.sync.aligned 0
      $release_last
      %lower = arith.addi %row, %half : i32
      scf.yield %after, %sum, %lower, %column : i32, !sum, i32, i32
    }
    %final = arith.truncf %last#1 : !sum to !result
    $last_stores
    nvvm.cp.async.bulk.wait_group 0 {read}
  }
  // No block may leave while another can still arrive at its barriers.
  nvvm.cluster.arrive.relaxed
  nvvm.cluster.wait
  return
}
