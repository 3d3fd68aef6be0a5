"""PyTorch's process group, on `tilewire.kernels`.

A collective is over when it returns, or on a GPU is queued on the current stream.
"""

import os
from collections.abc import Callable, Sequence
from typing import Any

import torch
import torch.distributed as dist
from torch._C._distributed_c10d import _create_work_from_future

import tilewire
from tilewire import kernels
from tilewire.kernels.workspace import group_of

Tensors = Sequence[Any]

_OPS = {"BAND": "and", "BOR": "or", "BXOR": "xor"}


def _op(options: Any) -> str:
    name = getattr(options, "reduceOp", options)
    name = "SUM" if name is None else getattr(name, "op", name).name
    return _OPS.get(name, name.lower())


def _finished(tensors: Tensors) -> Any:
    # With the devices, a waiter on another stream follows the collective.
    future: Any = torch.futures.Future(devices=list({t.device for t in tensors if t.is_cuda}))
    future.set_result(list(tensors))
    return _create_work_from_future(future)


class _Transfer(dist.Work):
    """A send or a receive, which waits for its peer and so is put off until somebody waits."""

    def __init__(
        self, group: "ProcessGroup", tensor: Any, route: tuple[int, int], tag: int
    ) -> None:
        super().__init__()
        self.group, self.tensor, self.route, self.tag = group, tensor, route, tag
        self.is_done = False

    def wait(self, timeout: Any = None) -> bool:
        if not self.is_done:
            self.group.make_transfers()
        return True

    def is_completed(self) -> bool:
        return self.wait()


class ProcessGroup(dist.ProcessGroup):
    def __init__(self, rank: int, members: Sequence[int]) -> None:
        super().__init__(rank, len(members))
        self._team = tuple(members)
        self._name = self._description = ""
        self._transfers: list[_Transfer] = []
        gpu = tilewire.current_gpu()
        self._gpu = None if gpu is None else torch.device("cuda", gpu.ordinal)

    def getBackendName(self) -> str:
        return "tilewire"

    # PyTorch keeps these two in a group's back ends, and this group is its own.
    def getGroupName(self) -> str:
        return self._name

    def setGroupName(self, name: str) -> None:
        self._name = name

    def getGroupDesc(self) -> str:
        return self._description

    def setGroupDesc(self, description: str) -> None:
        self._description = description

    def _get_backend(self, device: Any) -> Any:
        return self

    def _run(
        self, call: Callable[..., Any], source: Any, out: Any, *more: Any, **named: Any
    ) -> Any:
        named.setdefault("team", self._team)
        if self._gpu is None:
            return call(source, *more, out=out, **named)
        # Objects travel in tensors of the CPU.
        if out is not None and out.is_cpu:
            result = out.to(self._gpu)
            source = result if source is out else None if source is None else source.to(self._gpu)
            return out.detach().copy_(call(source, *more, out=result, **named))
        source = source.to(self._gpu) if source is not None and source.is_cpu else source
        return call(source, *more, out=out, **named)

    def allreduce(self, tensors: Tensors, options: Any = None) -> Any:
        for tensor in tensors:
            self._run(kernels.all_reduce, tensor, tensor, _op(options))
        return _finished(tensors)

    def reduce(self, tensors: Tensors, options: Any) -> Any:
        for tensor in tensors:
            out = tensor if options.rootRank == self.rank() else torch.empty_like(tensor)
            self._run(kernels.all_reduce, tensor, out, _op(options))
        return _finished(tensors)

    def broadcast(self, tensors: Tensors, options: Any = None) -> Any:
        for tensor in tensors:
            self._run(_broadcast, tensor, tensor, options.rootRank if options else 0)
        return _finished(tensors)

    def all_gather_single(self, out: Any, tensor: Any, options: Any = None) -> Any:
        self._run(kernels.all_gather, tensor, out)
        return _finished([out])

    def all_gather_single_coalesced(
        self, outs: Tensors, tensors: Tensors, options: Any = None
    ) -> Any:
        for out, tensor in zip(outs, tensors, strict=True):
            self._run(kernels.all_gather, tensor, out)
        return _finished(outs)

    def allgather(self, lists: Sequence[Tensors], tensors: Tensors, options: Any = None) -> Any:
        for outs, tensor in zip(lists, tensors, strict=True):
            if len({out.shape for out in outs}) > 1:
                self.alltoall(outs, [tensor] * self.size())
            else:
                joined = tensor.new_empty(sum(out.numel() for out in outs))
                _spread(outs, self._run(kernels.all_gather, tensor, joined))
        return _finished([out for outs in lists for out in outs])

    def gather(self, lists: Sequence[Tensors], tensors: Tensors, options: Any) -> Any:
        (tensor,), outs = tensors, lists[0] if lists else []
        joined = tensor.new_empty(sum(out.numel() for out in outs))
        _spread(outs, self._run(kernels.gather, tensor, joined, options.rootRank))
        return _finished(outs)

    def scatter(self, outs: Tensors, lists: Sequence[Tensors], options: Any) -> Any:
        (out,) = outs
        self._run(kernels.scatter, _join(lists[0]) if lists else None, out, options.rootRank)
        return _finished(outs)

    def reduce_scatter_single(self, out: Any, tensor: Any, options: Any = None) -> Any:
        self._run(kernels.reduce_scatter, tensor, out, _op(options))
        return _finished([out])

    def reduce_scatter_single_coalesced(
        self, outs: Tensors, tensors: Tensors, options: Any = None
    ) -> Any:
        for out, tensor in zip(outs, tensors, strict=True):
            self._run(kernels.reduce_scatter, tensor, out, _op(options))
        return _finished(outs)

    def reduce_scatter(self, outs: Tensors, lists: Sequence[Tensors], options: Any = None) -> Any:
        for out, parts in zip(outs, lists, strict=True):
            joined, sizes = _join(parts), [part.numel() for part in parts]
            if len(set(sizes)) > 1:
                self._run(kernels.all_reduce, joined, joined, _op(options))
                _spread([out], joined.split(sizes)[self.rank()])
            else:
                self._run(kernels.reduce_scatter, joined, out, _op(options))
        return _finished(outs)

    def all_to_all_single(
        self, out: Any, tensor: Any, receives: list[int], sends: list[int], options: Any = None
    ) -> Any:
        if sends or receives:
            sends = sends or [len(tensor) // self.size()] * self.size()
            receives = receives or [len(out) // self.size()] * self.size()
        self._run(kernels.all_to_all, tensor, out, sends or None, receives or None)
        return _finished([out])

    def alltoall(self, outs: Tensors, tensors: Tensors, options: Any = None) -> Any:
        sends, receives = ([each.numel() for each in side] for side in (tensors, outs))
        joined = outs[0].new_empty(sum(receives))
        _spread(outs, self._run(kernels.all_to_all, _join(tensors), joined, sends, receives))
        return _finished(outs)

    def barrier(self, opts: Any = None) -> Any:
        kernels.barrier(team=self._team)
        tilewire.synchronize()
        return _finished([])

    def send(self, tensors: Tensors, rank: int, tag: int) -> Any:
        return self._post(tensors, self.rank(), rank, tag)

    def recv(self, tensors: Tensors, rank: int, tag: int) -> Any:
        return self._post(tensors, rank, self.rank(), tag)

    def recv_anysource(self, tensors: Tensors, tag: int) -> Any:
        raise NotImplementedError("the tilewire back end needs the rank to receive from")

    def _post(self, tensors: Tensors, sender: int, receiver: int, tag: int) -> Any:
        (tensor,) = tensors
        self._transfers.append(_Transfer(self, tensor, (sender, receiver), tag))
        return self._transfers[-1]

    def make_transfers(self) -> None:
        """All ranks take them in one order, so that a ring or an exchange cannot deadlock."""
        transfers, self._transfers = self._transfers, []
        for each in sorted(transfers, key=lambda each: (each.route, each.tag)):
            pair = tuple(self._team[rank] for rank in each.route)
            self._run(_transfer, each.tensor, each.tensor, each.tag, team=pair)
            each.is_done = True

    allreduce_coalesced = allreduce
    # As older releases of PyTorch name them.
    _allgather_base = all_gather_single
    allgather_into_tensor_coalesced = all_gather_single_coalesced
    _reduce_scatter_base = reduce_scatter_single
    reduce_scatter_tensor_coalesced = reduce_scatter_single_coalesced
    alltoall_base = all_to_all_single


def _broadcast(tensor: Any, root: int, out: Any, team: Any) -> Any:
    return kernels.broadcast(tensor, root, team=team)


def _transfer(tensor: Any, tag: int, out: Any, team: Any) -> Any:
    # Without this, a message could be taken for one with another tag.
    pair = group_of("send", team)
    pair.meet(pair.wire(f"a send from PE {team[0]} to PE {team[1]} with tag {tag}"))
    return kernels.broadcast(tensor, 0, team=team)


def _join(tensors: Tensors) -> Any:
    if len({tensor.dtype for tensor in tensors}) > 1:
        raise TypeError("the tensors of a list must have one type")
    return torch.cat([tensor.detach().reshape(-1) for tensor in tensors])


def _spread(outs: Tensors, joined: Any) -> None:
    for out, part in zip(outs, joined.split([out.numel() for out in outs]), strict=False):
        out.detach().copy_(part.view(out.shape))


def _join_job(store: Any, rank: int, size: int) -> None:
    if not tilewire.is_initialized():
        if rank == 0:
            store.set("unique id", tilewire.unique_id())
        # A script usually picks its GPU only after this.
        is_open = not os.environ.get("TILEWIRE_DEVICE") and not torch.cuda.is_initialized()
        vendor = "hip" if torch.version.hip else "cuda"
        device = vendor if is_open and torch.cuda.is_available() else None
        tilewire.init(bytes(store.get("unique id")), rank, size, device=device)
    if (tilewire.my_pe(), tilewire.n_pes()) != (rank, size):
        raise ValueError(
            f"this process is rank {rank} of {size}, but is already PE {tilewire.my_pe()} of "
            f"{tilewire.n_pes()}"
        )
    kernels.prepare()


def create(options: Any) -> ProcessGroup:
    members = list(options.global_ranks_in_group or range(options.group_size))
    if not dist.is_initialized() or members == list(range(dist.get_world_size())):
        _join_job(options.store, options.group_rank, options.group_size)
    elif not tilewire.is_initialized():
        raise RuntimeError("a tilewire group of all ranks must come before one of some of them")
    return ProcessGroup(options.group_rank, members)
