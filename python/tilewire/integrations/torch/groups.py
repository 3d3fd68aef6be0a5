"""Finds a process group by its name, for which PyTorch has no public function."""

from typing import Any

import torch.distributed as dist


def find_group(name: str) -> Any:
    """None stands for the default group, as it does in `torch.distributed`."""
    if not dist.is_initialized():
        raise RuntimeError("call torch.distributed.init_process_group() first")
    try:
        return dist.distributed_c10d._resolve_process_group(name)
    except RuntimeError:
        if name != "default":
            raise
        return None
