"""Joining and leaving a job. Each call means the calling thread's PE, or the process's first."""

from typing import Any

from tilewire import _runtime, device_library, pe_locals, teams
from tilewire.gpu import attachment


def unique_id(host: str = "") -> bytes:
    """A name for a new job. One PE makes it and sends it to the others, for `init`.

    They may be on other machines if PE 0 makes it, and `host` is an address of its machine. That
    is the default in a process whose launcher's job spans machines.
    """
    return _runtime.unique_id(host).encode()


def init(
    unique_id: bytes | None = None,
    pe: int | None = None,
    n_pes: int | None = None,
    *,
    heap_size: int = 0,
    device: str | None = None,
) -> None:
    """Joins a job, and returns once all of its PEs have.

    With no arguments the job is the one that the launcher started, or this process alone. With a
    unique id, each thread that calls this becomes a PE. Joining again as the same PE does nothing,
    so libraries that each call their own init share one job. `heap_size`, in bytes, takes the place
    of TILEWIRE_HEAP_SIZE. `device` is "cpu", "cuda", "hip" or a name such as "cuda:2", and takes
    the place of `tilewire run --device`.
    """
    if heap_size < 0:
        raise ValueError(f"init: `heap_size` cannot be negative: {heap_size}")
    if unique_id is None and pe is None and n_pes is None:
        _runtime.init(heap_size)
    elif not isinstance(unique_id, bytes) or pe is None or n_pes is None:
        raise TypeError(
            "init takes a unique id (bytes), `pe` and `n_pes` together, or none of them"
        )
    else:
        _runtime.init_by_id(unique_id.decode("latin-1"), pe, n_pes, heap_size)
    attachment.attach(attachment.choose_device(device), heap_size)


def init_from_process_group(group: Any = None) -> None:
    """Makes a job of the ranks of a torch.distributed group, unless they are that job already."""
    import torch.distributed as dist

    rank, size = dist.get_rank(group), dist.get_world_size(group)
    if is_initialized() and (my_pe(), n_pes()) == (rank, size):
        return
    names: list[Any] = [None] * size
    dist.all_gather_object(names, unique_id(), group=group)
    init(names[0], rank, size)


def finalize() -> None:
    """Leaves the job, and waits until every PE has. A process may also just exit."""
    if is_initialized():
        try:
            if attachment.current_gpu() is not None:
                pe_locals.await_streams()
                _runtime.gpu.finish()
                pe_locals.raise_if_failed()
        finally:
            pe_locals.release()
            device_library.release_modules()
            _runtime.finalize()


def is_initialized() -> bool:
    return _runtime.is_initialized()


def my_pe() -> int:
    return _runtime.my_pe()


def n_pes() -> int:
    return _runtime.n_pes()


def barrier_all() -> None:
    """Completes this PE's communication, and waits for all PEs."""
    teams.barrier(teams.TEAM_WORLD)
