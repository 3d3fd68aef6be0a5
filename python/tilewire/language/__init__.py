"""Communication inside Triton kernels: `import tilewire.language as tw`.

Pointers are typed and counts are in elements. A call on scalars takes effect once for the program,
after the program's earlier loads and stores and before its later ones.
"""

from tilewire.language.atomics import (
    atomic_add,
    atomic_and,
    atomic_cas,
    atomic_fetch,
    atomic_or,
    atomic_xchg,
    atomic_xor,
)
from tilewire.language.dma import dma_put_nbi, dma_put_signal_nbi, dma_quiet
from tilewire.language.rma import (
    fence,
    get,
    get_nbi,
    get_value,
    put,
    put_nbi,
    put_value,
    quiet,
    remote_ptr,
)
from tilewire.language.signals import put_signal, put_signal_nbi, signal, wait_until, wait_until_all
from tilewire.language.teams import (
    TEAM_INVALID,
    TEAM_NODE,
    TEAM_SHARED,
    TEAM_WORLD,
    barrier,
    barrier_all,
    my_pe,
    n_pes,
    sync,
    team_my_pe,
    team_n_pes,
    team_translate_pe,
)
from tilewire.language.tiles import load, store

__all__ = [
    "TEAM_INVALID",
    "TEAM_NODE",
    "TEAM_SHARED",
    "TEAM_WORLD",
    "atomic_add",
    "atomic_and",
    "atomic_cas",
    "atomic_fetch",
    "atomic_or",
    "atomic_xchg",
    "atomic_xor",
    "barrier",
    "barrier_all",
    "dma_put_nbi",
    "dma_put_signal_nbi",
    "dma_quiet",
    "fence",
    "get",
    "get_nbi",
    "get_value",
    "load",
    "my_pe",
    "n_pes",
    "put",
    "put_nbi",
    "put_signal",
    "put_signal_nbi",
    "put_value",
    "quiet",
    "remote_ptr",
    "signal",
    "store",
    "sync",
    "team_my_pe",
    "team_n_pes",
    "team_translate_pe",
    "wait_until",
    "wait_until_all",
]
