"""Triton-distributed's low-level functions.

A program here is one flow of control, not a block of threads. What all threads would do alike is
done once; what depends on a thread's id or on their number is refused.
"""

from typing import Any

import triton.language as tl

from tilewire.integrations.triton.calls import builtin

_PER_THREAD = (
    "__ballot_sync __shfl_down_sync_i32 __shfl_sync_i32 __shfl_up_sync_i32 __shfl_xor_sync_i32 "
    "arrive_inc atomic_add atomic_add_per_warp atomic_cas laneid ntid num_threads red_release "
    "threads_per_warp tid wait_eq"
)


def per_thread(name: str) -> Any:
    def refuse(*arguments: Any, _semantic: Any = None, **options: Any) -> None:
        raise NotImplementedError(
            f"`{name}` depends on a thread's id, but Tilewire runs whole programs. A call on "
            "scalars already takes effect once for the program, so drop any `if tid(0) == 0`; "
            "write work that threads share as a loop or as a tensor."
        )

    refuse.__name__ = refuse.__qualname__ = name
    return builtin(refuse)


globals().update({name: per_thread(name) for name in _PER_THREAD.split()})


@builtin
def __syncthreads(_semantic: Any = None) -> None:
    _semantic.debug_barrier()


@builtin
def ld(ptr: Any, scope: str = "gpu", semantic: str = "relaxed", _semantic: Any = None) -> tl.tensor:
    """An atomic load, which acquires at system scope."""
    return tl.atomic_add(ptr, 0, sem="acquire", scope="sys", _semantic=_semantic)


@builtin
def st(
    ptr: Any, val: Any, scope: str = "gpu", semantic: str = "relaxed", _semantic: Any = None
) -> None:
    """An atomic store, which releases at system scope."""
    tl.atomic_xchg(ptr, val, sem="release", scope="sys", _semantic=_semantic)


ld_acquire = ld
