"""A program that knows only MORI's names. It gets the GPU that PyTorch is already on."""

import os

import torch
import torch.distributed as dist
import triton
import triton.language as tl

import mori.ir.triton as device
import mori.shmem as host


@triton.jit
def sum_over_pes(values, total, BLOCK: tl.constexpr):
    lanes = tl.arange(0, BLOCK)
    result = tl.zeros([BLOCK], tl.float32)
    for pe in range(device.n_pes()):
        remote = device.ptr_p2p(values.to(tl.uint64, bitcast=True), device.my_pe(), pe)
        result += tl.load(remote.to(tl.pointer_type(tl.bfloat16), bitcast=True) + lanes)
    tl.store(total + lanes, result)


torch.cuda.set_device(int(os.environ["LOCAL_RANK"]) % torch.cuda.device_count())
dist.init_process_group("gloo")
host.shmem_torch_process_group_init("default")
device.install_hook()

everyone = torch.randn(host.shmem_npes(), 1024, generator=torch.manual_seed(0)).bfloat16()
values = host.mori_shmem_create_tensor((1024,), torch.bfloat16)
values.copy_(everyone[host.shmem_mype()])
host.shmem_barrier_on_stream(torch.cuda.current_stream())
total = torch.empty(1024, device="cuda")
compiled = sum_over_pes[(1,)](values, total, 1024, extern_libs=device.get_extern_libs())
host.shmem_module_init(compiled.module)
torch.testing.assert_close(total.cpu(), everyone.float().sum(0))
print("the sum matches")
host.shmem_finalize()
