"""`triton.language.extra.libdevice` for the CPU.

Triton's CUDA module already maps every function and type to one of libdevice's symbols, and the
compiler implements those symbols (compiler/Dialect/Triton/Transforms/ExpandMath/Functions.cpp).
So a kernel that names the CUDA module outright runs too.
"""

from typing import Any

from triton.language import core
from triton.language.extra.cuda import libdevice as _cuda


@core.extern
def fast_tanhf(arg0: Any, _semantic: Any = None) -> Any:
    """The one function that Triton's CUDA module lacks."""
    return _cuda.tanh(arg0, _semantic=_semantic)


def __getattr__(name: str) -> Any:
    return getattr(_cuda, name)
