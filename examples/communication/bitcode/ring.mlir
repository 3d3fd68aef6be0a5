// Sends this PE's number to the next PE, with MORI's names.

func.func private @mori_shmem_my_pe() -> i32
func.func private @mori_shmem_n_pes() -> i32
func.func private @mori_shmem_int32_p(!llvm.ptr, i32, i32, i32) -> i32
func.func private @mori_shmem_quiet_thread() -> i32

func.func @ring(%inbox: !llvm.ptr) {
  %queue = arith.constant 0 : i32
  %one = arith.constant 1 : i32
  %me = call @mori_shmem_my_pe() : () -> i32
  %count = call @mori_shmem_n_pes() : () -> i32
  %after = arith.addi %me, %one : i32
  %next = arith.remui %after, %count : i32
  call @mori_shmem_int32_p(%inbox, %me, %next, %queue) : (!llvm.ptr, i32, i32, i32) -> i32
  call @mori_shmem_quiet_thread() : () -> i32
  return
}
