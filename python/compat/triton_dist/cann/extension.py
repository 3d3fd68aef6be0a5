"""On Ascend two vector cores run each program. Here it runs once, as the first of one."""

from typing import Any

import triton.language as tl

from tilewire.integrations.triton.calls import builtin


@builtin
def sub_vec_id(_semantic: Any = None) -> tl.tensor:
    return _semantic.scalar_constant(0, tl.int64)


@builtin
def sub_vec_num(_semantic: Any = None) -> tl.constexpr:
    return tl.constexpr(1)
