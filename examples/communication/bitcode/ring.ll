; Sends this PE's number to the next PE, with NVSHMEM's names.

declare i32 @nvshmem_my_pe()
declare i32 @nvshmem_n_pes()
declare void @nvshmem_int_p(ptr, i32, i32)
declare void @nvshmem_quiet()

define void @ring(ptr %inbox) {
  %me = call i32 @nvshmem_my_pe()
  %count = call i32 @nvshmem_n_pes()
  %after = add i32 %me, 1
  %next = urem i32 %after, %count
  call void @nvshmem_int_p(ptr %inbox, i32 %me, i32 %next)
  call void @nvshmem_quiet()
  ret void
}
