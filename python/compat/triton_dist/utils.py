"""Triton-distributed's host functions for starting a job and allocating tensors."""

import os
from typing import Any

import torch
import torch.distributed as dist

import tilewire
from tilewire import job
from tilewire.integrations.triton.options import front_end_flags

NVSHMEM_SIGNAL_DTYPE = torch.int64
MORI_SHMEM_SIGNAL_DTYPE = torch.uint64

is_shmem_initialized = job.is_initialized


def init_nvshmem_by_torch_process_group(group: Any = None) -> None:
    # `libshmem_device` must not take this program's barriers for ACLSHMEM's.
    front_end_flags.add("nvshmem")
    job.init_from_process_group(group)


def initialize_distributed(seed: int | None = None, initialize_shmem: bool = True) -> Any:
    if "RANK" in os.environ:
        dist.init_process_group("gloo")
    else:
        dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)
    torch.manual_seed(dist.get_rank() if seed is None else seed)
    if initialize_shmem:
        init_nvshmem_by_torch_process_group()
    return dist.group.WORLD


def finalize_distributed() -> None:
    front_end_flags.discard("nvshmem")
    tilewire.finalize()
    dist.destroy_process_group()


def nvshmem_create_tensor(shape: Any, dtype: Any) -> Any:
    front_end_flags.add("nvshmem")
    return tilewire.zeros(shape, dtype)


def nvshmem_create_tensors(shape: Any, dtype: Any, rank: int, local_world_size: int) -> list[Any]:
    """One symmetric tensor, as each PE of this machine has it."""
    tensor = nvshmem_create_tensor(shape, dtype)
    first = rank - rank % local_world_size
    return [tilewire.peer_view(tensor, first + peer) for peer in range(local_world_size)]


def nvshmem_free_tensor_sync(tensor: Any) -> None:
    tilewire.free(tensor)


def nvshmem_barrier_all_on_stream(stream: Any = None) -> None:
    tilewire.barrier_on_stream(stream=stream)


init_mori_by_torch_process_group = init_nvshmem_by_torch_process_group
mori_shmem_create_tensor = nvshmem_create_tensor
mori_shmem_free_tensor_sync = nvshmem_free_tensor_sync
mori_shmem_barrier_all_on_stream = nvshmem_barrier_all_on_stream


def dist_print(
    *values: Any,
    allowed_ranks: Any = (0,),
    prefix: bool = False,
    need_sync: bool = False,
    **options: Any,
) -> None:
    """Prints on each of `allowed_ranks`, or on "all". With `need_sync` they take turns."""
    for rank in range(tilewire.n_pes()) if allowed_ranks == "all" else allowed_ranks:
        if need_sync:
            tilewire.barrier_all()
        if rank == tilewire.my_pe():
            print(*[f"[rank:{rank}]"] * prefix, *values, **options)
