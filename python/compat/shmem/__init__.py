"""ACLSHMEM's host functions, which kernels on `libshmem_device` need. They raise on failure."""

import enum
import importlib
from dataclasses import dataclass, field
from typing import Any

import tilewire
from tilewire import _runtime, job, memory
from tilewire.job import my_pe
from tilewire.job import n_pes as pe_count
from tilewire.teams import (
    team_destroy,
    team_my_pe,
    team_n_pes,
    team_split_strided,
    team_translate_pe,
)

__all__ = [
    "InitAttr",
    "OpEngineType",
    "aclshmem_align",
    "aclshmem_barrier_all",
    "aclshmem_calloc",
    "aclshmem_create_tensor",
    "aclshmem_finalize",
    "aclshmem_finialize",
    "aclshmem_free",
    "aclshmem_free_tensor",
    "aclshmem_get_unique_id",
    "aclshmem_init",
    "aclshmem_init_using_unique_id",
    "aclshmem_malloc",
    "aclshmem_ptr",
    "my_pe",
    "pe_count",
    "set_conf_store_tls",
    "team_destroy",
    "team_my_pe",
    "team_n_pes",
    "team_split_strided",
    "team_translate_pe",
]

# Ascend's engines. The runtime chooses its own transport.
OpEngineType = enum.Enum("OpEngineType", ["MTE", "SDMA", "ROCE"])


@dataclass
class OptionalAttr:
    data_op_engine_type: OpEngineType = OpEngineType.MTE


@dataclass
class InitAttr:
    my_rank: int = 0
    n_ranks: int = 1
    local_mem_size: int = 0
    # `tcp://host:port`, where PE 0 listens if the job may span machines. It also names the job.
    ip_port: str = ""
    option_attr: OptionalAttr = field(default_factory=OptionalAttr)


def set_conf_store_tls(enable: bool, info: str) -> int:
    """The PEs meet over sockets that only their user can open, so there is nothing to encrypt."""
    return 0


def aclshmem_init(attributes: InitAttr) -> int:
    name = attributes.ip_port.encode()
    return aclshmem_init_using_unique_id(
        attributes.my_rank, attributes.n_ranks, attributes.local_mem_size, name
    )


def aclshmem_get_unique_id() -> bytes:
    return tilewire.unique_id()


def aclshmem_init_using_unique_id(rank: int, nranks: int, mem_size: int, uid: bytes) -> int:
    tilewire.init(uid, rank, nranks, heap_size=mem_size)
    return 0


def aclshmem_finalize() -> int:
    tilewire.finalize()
    return 0


# The spelling of ACLSHMEM's earlier releases.
aclshmem_finialize = aclshmem_finalize
aclshmem_barrier_all = job.barrier_all


def aclshmem_malloc(size: int) -> int:
    return memory.allocate("aclshmem_malloc", size)


def aclshmem_calloc(count: int, size: int) -> int:
    return memory.allocate("aclshmem_calloc", count * size)


def aclshmem_align(alignment: int, size: int) -> int:
    return memory.allocate("aclshmem_align", size, alignment)


def aclshmem_free(ptr: int) -> None:
    if ptr:
        memory.free_at(ptr)


def aclshmem_ptr(ptr: int, pe: int) -> int:
    return _runtime.remote_address("aclshmem_ptr", ptr, 0, pe)


def aclshmem_create_tensor(shape: Any, dtype: Any = None, device_id: int = 0) -> Any:
    return tilewire.zeros(
        shape, importlib.import_module("torch").float32 if dtype is None else dtype
    )


def aclshmem_free_tensor(tensor: Any) -> None:
    tilewire.free(tensor)


def __getattr__(name: str) -> Any:
    if not name.startswith("ACLSHMEM"):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module("triton_dist.language.extra.constants"), name)
