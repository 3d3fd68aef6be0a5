"""The back end "tilewire" of torch.distributed.

PyTorch calls `register` at the end of its own import, for every user, so nothing else loads until a
process group is made.
"""

from typing import Any


def _create(options: Any, _: Any) -> Any:
    from tilewire.integrations.torch.process_group import create

    return create(options)


def register() -> None:
    import torch.distributed as dist

    if dist.is_available() and "tilewire" not in dist.Backend.backend_list:
        dist.Backend.register_backend("tilewire", _create, True, ["cpu", "cuda"])
