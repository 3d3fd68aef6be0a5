"""`libshmem_device`: ACLSHMEM's device functions, and the NVSHMEM forms that share the module."""

import functools
from typing import Any

import triton.language as tl

import tilewire.language as tw
from tilewire.integrations.triton.calls import builtin, call, require
from tilewire.integrations.triton.options import front_end_flags
from tilewire.language import my_pe, n_pes, quiet, team_my_pe, team_n_pes
from triton_dist.language.extra import constants, shmem_rma
from triton_dist.language.extra.constants import ACLSHMEMAtomicOp
from triton_dist.language.extra.shmem_atomics import atomic_compare_swap, atomic_fetch_op, atomic_op
from triton_dist.language.extra.shmem_rma import g, int_p, signal_op, signal_wait_until

__all__ = [
    "ACLSHMEMAtomicOp",
    "atomic_compare_swap",
    "atomic_fetch_op",
    "atomic_op",
    "fence",
    "g",
    "int_p",
    "my_pe",
    "n_pes",
    "quiet",
    "remote_ptr",
    "signal_op",
    "signal_wait_until",
    "team_my_pe",
    "team_n_pes",
    "team_pe_mapping",
    "team_translate_pe",
]


@builtin
def team_translate_pe(
    src_team: Any, pe_in_src_team: Any, dest_team: Any, _semantic: Any = None
) -> tl.tensor:
    return tw.team_translate_pe(src_team, pe_in_src_team, dest_team, _semantic=_semantic)


@builtin
def team_pe_mapping(team: Any, pe: Any, _semantic: Any = None) -> tl.tensor:
    return tw.team_translate_pe(team, pe, tw.TEAM_WORLD, _semantic=_semantic)


@builtin
def remote_ptr(local_ptr: Any, pe: Any, _semantic: Any = None) -> tl.tensor:
    return tw.remote_ptr(local_ptr, pe, _semantic=_semantic)


@builtin
def fence(_semantic: Any = None) -> None:
    """ACLSHMEM's fence also completes."""
    quiet(_semantic=_semantic)


def _require_one_program(name: str, semantic: Any) -> None:
    """With one program, the two libraries' rules for who calls a collective are the same."""
    alone = [
        semantic.equal(semantic.num_programs(axis), semantic.to_tensor(1)) for axis in range(3)
    ]
    message = (
        f"{name}: one program calls this in NVSHMEM, and all do in ACLSHMEM. In a grid of several "
        f"programs, write {_SHARED_NAMES[name]}"
    )
    require(functools.reduce(semantic.and_, alone), message, semantic)


def _collective(name: str, operation: str) -> Any:
    def of_team(team: Any, _semantic: Any = None) -> None:
        if name in _SHARED_NAMES and "nvshmem" in front_end_flags:
            _require_one_program(name, _semantic)
        call(operation, team, label=name, semantic=_semantic)

    def of_world(_semantic: Any = None) -> None:
        of_team(tw.TEAM_WORLD, _semantic)

    function: Any = of_world if "_all" in name else of_team
    function.__name__ = function.__qualname__ = name
    return builtin(function)


# In ACLSHMEM every program calls a collective. NVSHMEM's warp and block forms have one caller a PE.
_COLLECTIVES = {
    "grid_barrier": "barrier barrier_all barrier_all_vec barrier_vec",
    "grid_sync": "sync sync_all sync_vec sync_vec_all",
    "barrier": "barrier_all_block barrier_all_warp barrier_block barrier_warp",
    "sync": "sync_all_block sync_all_warp team_sync_block team_sync_warp",
}
_SHARED_NAMES = {
    "barrier": "barrier_block if one calls it, or barrier_vec if all do.",
    "barrier_all": "barrier_all_block if one calls it, or barrier_all_vec if all do.",
    "sync": "team_sync_block if one calls it, or sync_vec if all do.",
    "sync_all": "sync_all_block if one calls it, or sync_vec_all if all do.",
}

_GENERATED = {
    **constants.CONSTANTS,
    **shmem_rma.TRANSFERS,
    **{
        name: _collective(name, operation)
        for operation, names in _COLLECTIVES.items()
        for name in names.split()
    },
}
globals().update(_GENERATED)
__all__ += list(_GENERATED)
