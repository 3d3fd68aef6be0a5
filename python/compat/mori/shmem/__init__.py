"""MORI's host functions. Those that return a status give 0, and raise on failure."""

import ctypes
from collections.abc import Iterator
from typing import Any

import tilewire
from tilewire import _runtime, job, memory

MORI_SHMEM_INIT_WITH_MPI_COMM = 0
MORI_SHMEM_INIT_WITH_UNIQUEID = 1
_UNIQUE_ID_BYTES = 128


def shmem_torch_process_group_init(group_name: str) -> int:
    from tilewire.integrations.torch.groups import find_group

    job.init_from_process_group(find_group(group_name))
    return 0


def shmem_mpi_init() -> int:
    """Joins the job of all the processes that the launcher started."""
    tilewire.init()
    return 0


def shmem_get_unique_id() -> bytes:
    return tilewire.unique_id().ljust(_UNIQUE_ID_BYTES, b"\0")


def shmem_init_attr(flags: int, rank: int, nranks: int, unique_id: bytes) -> int:
    if flags == MORI_SHMEM_INIT_WITH_MPI_COMM:
        return shmem_mpi_init()
    if flags != MORI_SHMEM_INIT_WITH_UNIQUEID:
        raise ValueError(f"shmem_init_attr: `flags` must be a MORI_SHMEM_INIT_WITH_*, not {flags}")
    tilewire.init(bytes(unique_id).rstrip(b"\0"), rank, nranks)
    return 0


def shmem_finalize() -> int:
    tilewire.finalize()
    return 0


def _loaded_libraries() -> Iterator[int]:
    """A handle from dlopen is an entry of the loader's list, whose fourth word is the next."""
    handle: int | None = ctypes.CDLL(None)._handle
    while handle:
        yield handle
        handle = (ctypes.c_void_p * 4).from_address(handle)[3]


def shmem_module_init(hip_module: Any) -> int:
    """Fills `globalGpuStates` in a GPU's module, or in a shared library given as a `ctypes.CDLL`.

    Either may be given by its handle. A Triton kernel's module needs nothing, since each launch
    finds its PE.
    """
    _runtime.state_block("shmem_module_init")
    if tilewire.current_gpu() is not None:
        _runtime.gpu.init_module(hip_module)
    elif isinstance(hip_module, int) and hip_module in _loaded_libraries():
        hip_module = ctypes.CDLL(None, handle=hip_module)
    if isinstance(hip_module, ctypes.CDLL):
        tilewire.init_module(hip_module)
    return 0


def shmem_mype() -> int:
    return tilewire.my_pe()


def shmem_npes() -> int:
    return tilewire.n_pes()


def shmem_num_qp_per_pe() -> int:
    """A mapped PE has one path, whichever `qp` a call names."""
    return _runtime.queues_per_pe()


def shmem_barrier_all() -> None:
    tilewire.barrier_all()


def shmem_barrier_on_stream(stream: Any = None) -> None:
    tilewire.barrier_on_stream(stream=stream)


def shmem_malloc(size: int) -> int:
    return memory.allocate("shmem_malloc", size)


def shmem_malloc_align(alignment: int, size: int) -> int:
    return memory.allocate("shmem_malloc_align", size, alignment)


def shmem_ext_malloc_with_flags(size: int, flags: int) -> int:
    """The flags choose among a GPU's kinds of memory, and a CPU has one kind."""
    return memory.allocate("shmem_ext_malloc_with_flags", size)


def shmem_free(ptr: int) -> None:
    if ptr:
        memory.free_at(ptr)


def _check_buffer(function: str, ptr: int, size: int) -> int:
    _runtime.state_block(function)
    if ptr <= 0 or size <= 0:
        raise ValueError(f"{function}: there is no buffer of {size} bytes at {ptr:#x}")
    return 0


def shmem_buffer_register(ptr: int, size: int) -> int:
    """Any memory can be the local side of a put or get, registered or not."""
    return _check_buffer("shmem_buffer_register", ptr, size)


def shmem_buffer_deregister(ptr: int, size: int) -> int:
    return _check_buffer("shmem_buffer_deregister", ptr, size)


def shmem_ptr_p2p(dest_ptr: int, my_pe: int, dest_pe: int) -> int:
    """A PE's copy of an object, or 0 if it is not symmetric or that PE is not mapped."""
    if _runtime.is_symmetric(dest_ptr):
        return _runtime.remote_address("shmem_ptr_p2p", dest_ptr, 0, dest_pe)
    return dest_ptr if dest_pe == my_pe else 0


def mori_shmem_create_tensor(shape: Any, dtype: Any) -> Any:
    return tilewire.zeros(shape, dtype)


def symm_mori_shmem_tensor(tensor: Any, peer: int) -> Any:
    return tilewire.peer_view(tensor, peer)


def mori_shmem_free_tensor(tensor: Any) -> None:
    tilewire.free(tensor)


def mori_shmem_create_tensor_list_intra_node(shape: Any, dtype: Any, num_ranks: int) -> list[Any]:
    tensor = tilewire.zeros(shape, dtype)
    first = tilewire.my_pe() // num_ranks * num_ranks
    return [tilewire.peer_view(tensor, first + rank) for rank in range(num_ranks)]
