"""Has Triton's front end compile `tl.atomic_*` with `RoutingSemantic` in a job with a network."""

import functools
from typing import Any


@functools.cache
def install() -> None:
    """Triton has no hook by which a back end could choose the semantic."""
    from triton.compiler.code_generator import CodeGenerator
    from triton.language.semantic import TritonSemantic

    from tilewire import _runtime

    initialize = CodeGenerator.__init__

    @functools.wraps(initialize)
    def initialize_with_routing(generator: Any, *args: Any, **kwargs: Any) -> None:
        initialize(generator, *args, **kwargs)
        if type(generator.semantic) is TritonSemantic and _runtime.uses_network():
            from tilewire.integrations.triton.routed_atomics import RoutingSemantic

            generator.semantic = RoutingSemantic(generator)

    CodeGenerator.__init__ = initialize_with_routing
