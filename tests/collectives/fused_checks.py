"""Checks of packets, the fused norm and the expert layer: `fused_checks.py NAME[:INTEGER]...`."""

import functools
import os
import signal
import sys

import numpy as np
import pytest
import torch
from torch.nn import functional

import tilewire
from collectives.checks import TOLERANCES, assert_equal, draw, here, host, in_order, job, routing
from gpu.capturing import capture
from tilewire import kernels
from tilewire.kernels import MismatchError, packets
from tilewire.kernels.group import group_of


def world_with_packets():
    """A CPU has no use for packets, and borrows a GPU's for these checks."""
    group = group_of("", tilewire.TEAM_WORLD)
    workspace = group.workspace
    if not workspace.box_words and not workspace.networked:
        workspace.box_words = 256
        workspace.boxes = tilewire.zeros(packets.shape(workspace.lanes, 256), np.int64)
    return group


def as_on_a_gpu(collective, *tensors):
    workspace = world_with_packets().workspace
    workspace.uses_kernels = True
    try:
        return collective(*(each.clone() for each in tensors))
    finally:
        workspace.uses_kernels = workspace.on_gpu


reduce_in_packets = functools.partial(as_on_a_gpu, kernels.all_reduce)
meet_on_every_lane = functools.partial(as_on_a_gpu, kernels.barrier)


def small_sums(rounds):
    """Rounds of packets follow each other and rounds of slots, and each has new values."""
    me, n = job()
    for dtype, count in ((torch.bfloat16, 101), (torch.int8, 7), (torch.float32, 64)):
        table = draw((rounds, n, n, count), dtype)
        results, expected = [], []
        for turn, (values, terms) in enumerate(zip(here(table[:, me]), table, strict=True)):
            results.append(as_on_a_gpu(kernels.reduce_scatter, values)[0])
            expected.append(in_order(terms[:, me]))
            if turn % 2:
                results.append(reduce_in_packets(values[0, :3]))
                expected.append(in_order(terms[:, 0, :3]))
            if turn % 3 == 0:
                meet_on_every_lane()
        assert_equal(torch.cat(results), torch.cat(expected))
    # Every box is left empty, so that no tag can be seen again.
    tilewire.barrier_all()
    assert not host(torch.as_tensor(world_with_packets().workspace.boxes)).any()
    tilewire.barrier_all()


def finish(call, *arguments, **options):
    call(*arguments, **options)
    tilewire.synchronize()


def small_mismatches():
    me, n = job()
    odd = me == n - 1
    for call in (
        lambda: reduce_in_packets(here(torch.ones(5 + odd))),
        lambda: meet_on_every_lane() if odd else reduce_in_packets(here(torch.ones(5))),
    ):
        with pytest.raises(MismatchError):
            finish(call)
        tilewire.barrier_all()
        assert_equal(reduce_in_packets(here(torch.ones(5))), torch.full((5,), float(n)))


def check_norm(norm, rows, hidden, dtype, place=here, in_place=False, size=1.0):
    """Gives the result. A row's values do not depend on how many rows there are."""
    me, n = job()
    terms = torch.stack([draw((max(rows, 16), hidden), dtype, pe)[:rows] for pe in range(n)]) * size
    old, weight = (
        draw((max(rows, 16), hidden), dtype, n)[:rows] * size,
        draw((hidden,), dtype, n + 1),
    )
    source, residual = place(terms[me]), here(old)
    result = norm(source, residual, here(weight), out=source if in_place else None)
    new = in_order(terms) + old
    assert_equal(residual, new)
    expected = functional.rms_norm(new.double(), [hidden], weight.double(), 1e-6)
    result = host(result).clone()
    torch.testing.assert_close(result.double(), expected, rtol=TOLERANCES[dtype], atol=1e-30)
    return result


def norms(large):
    """`large` rows should outgrow the slots."""
    world_with_packets()
    hidden, dtype = 1008, torch.bfloat16
    norm, shared = kernels.AllReduceNorm(hidden, dtype), tilewire.zeros((large, hidden), dtype)

    def symmetric(rows):
        return shared[: len(rows)].copy_(rows)

    first = check_norm(norm, 1, hidden, dtype)
    check_norm(norm, 0, hidden, dtype)
    for rows, place, in_place in (
        (1, here, True),
        (16, here, True),
        (large, here, False),
        (large, symmetric, False),
        (large, symmetric, True),
    ):
        assert torch.equal(check_norm(norm, rows, hidden, dtype, place, in_place)[:1], first)
    for size in (0.0, 2.0**-70, 2.0**55):
        check_norm(norm, 1, hidden, dtype, size=size)
    for value in (float("inf"), float("nan")):
        rows = torch.ones(1, hidden, dtype=dtype).index_fill(1, torch.tensor(5), value)
        expected = functional.rms_norm(rows.float(), [hidden]).to(dtype)
        assert_equal(norm(here(rows), here(rows), here(torch.ones(hidden, dtype=dtype))), expected)
    norm.free()
    tilewire.free(shared)


def odd_norms():
    """In fp32 any change in the order of a sum shows. The widest row can outgrow a slot."""
    world_with_packets()
    for hidden in (1, 333, 500, 1100, 32768):
        norm = kernels.AllReduceNorm(hidden, torch.float32)
        first = check_norm(norm, 1, hidden, torch.float32)
        for rows in (3, 16, 141):
            assert torch.equal(check_norm(norm, rows, hidden, torch.float32)[:1], first)
        norm.free()


def check_layer(layer, shape, dtype, seed):
    me, n = job()
    most, hidden, inner, n_experts, top_k = shape
    experts, weights = routing(me, most, n_experts, top_k, seed)
    if seed % 2:
        # One expert gets every token, and some of them twice.
        experts[:, 0] = n_experts - 1
    tokens = draw((len(experts), hidden), dtype, seed + me)
    gate_up = draw((n_experts, 2 * inner, hidden), dtype, seed) / hidden**0.5
    down = draw((n_experts, hidden, inner), dtype, seed + 1) / inner**0.5
    own = [here(each.chunk(n)[me]) for each in (gate_up, down)]
    result = host(layer(here(tokens), here(experts), here(weights), *own))
    expected = torch.zeros(tokens.shape, dtype=torch.float64)
    for expert in range(n_experts):
        gate, up = (tokens.double() @ gate_up[expert].double().T).chunk(2, 1)
        share = (weights * (experts == expert)).sum(1, keepdim=True)
        expected += share * ((functional.silu(gate) * up) @ down[expert].double().T)
    assert result.dtype == dtype
    tolerance = TOLERANCES[dtype]
    torch.testing.assert_close(result.double(), expected, rtol=tolerance, atol=4 * tolerance)
    return result


def expert_layers(most, wide=0):
    n = tilewire.n_pes()
    shape = (most, 272, 144, 3 * n, 3) if wide else (most, 139, 21, 3 * n, 3)
    dtype = torch.bfloat16 if wide else torch.float32
    layer = kernels.ExpertLayer(*shape, dtype)
    results = [check_layer(layer, shape, dtype, seed) for seed in range(4)]
    matrices = torch.ones(3, 2 * shape[2], shape[1]), torch.ones(3, shape[1], shape[2])
    matrices = [here(each.to(dtype)) for each in matrices]
    tokens, weights = here(torch.ones(1, shape[1], dtype=dtype)), here(torch.ones(1, 3))
    with pytest.raises(ValueError, match="out of range"):
        finish(layer, tokens, here(torch.tensor([[0, 3 * n, 1]])), weights, *matrices)
    tilewire.barrier_all()
    with pytest.raises(ValueError, match="`gate_up` must be"):
        layer(tokens, here(torch.tensor([[0, 2, 1]])), weights, *matrices[::-1])
    assert torch.equal(check_layer(layer, shape, dtype, 0), results[0])
    layer.free()


def bad_arguments():
    me, n = job()
    norm = kernels.AllReduceNorm(8, torch.float32)
    rows, weight = here(torch.ones(4, 8)), here(torch.ones(8))
    for call, message in (
        (lambda: norm(rows, rows, weight), "`residual` overlaps an input"),
        (lambda: norm(rows[:2], rows[2:], weight, out=rows[2:]), "`out` overlaps an input"),
        (lambda: norm(rows[:1], rows[2:], weight), r"`residual` must be float32\[1, 8\]"),
        (lambda: kernels.AllReduceNorm(1 << 16, torch.float32), "at most 32768"),
        (lambda: kernels.AllReduceNorm(8, torch.float32, eps=-(me == 0)), "`eps` must be"),
        (lambda: kernels.ExpertLayer(1 << 30, 8, 8, n, 2, torch.float32), "too many"),
    ):
        with pytest.raises(ValueError, match=message):
            call()
    if n > 1:
        count = 1 + (me == 0)
        with pytest.raises(MismatchError):
            finish(norm, rows[:count], rows[2 : 2 + count], weight)
        tilewire.barrier_all()
        assert_equal(rows, torch.ones(4, 8))
    norm.free()


def graphs():
    """On a GPU, one capture is replayed with new values and new routes."""
    me, n = job()
    dtype, shape = torch.bfloat16, (9, 272, 144, 3 * n, 3)
    layer, norm = kernels.ExpertLayer(*shape, dtype), kernels.AllReduceNorm(272, dtype)
    tokens, residual, out = (here(torch.zeros(9, 272, dtype=dtype)) for _ in range(3))
    chosen, weights = here(torch.full((9, 3), -1)), here(torch.ones(9, 3))
    rest = [here(draw(each, dtype, me) / 16) for each in ((3, 288, 272), (3, 272, 144), (272,))]

    def step():
        norm(layer(tokens, chosen, weights, *rest[:2], out=out), residual.zero_(), rest[2], out=out)

    step()
    tilewire.barrier_all()
    graph = capture(step)
    for seed in range(5):
        tokens.copy_(draw((9, 272), dtype, seed + me))
        chosen.copy_(draw((9, 3 * n), seed=seed + me).argsort(1)[:, :3].contiguous())
        step()
        expected = host(out).clone()
        out.zero_()
        tilewire.barrier_all()
        graph.replay()
        assert_equal(out, expected)


def death(name, pe):
    """One of two PEs is killed while the other waits for its packets."""
    tilewire.init(name.encode(), int(pe), 2)
    me, n = job()
    values = here(torch.ones(5))
    finish(reduce_in_packets, values)
    tilewire.barrier_all()
    if me == n - 1:
        os.kill(os.getpid(), signal.SIGKILL)
    with pytest.raises(RuntimeError, match="left the job"):
        finish(reduce_in_packets, values)
    print("raised", flush=True)
    os._exit(0)


if __name__ == "__main__":
    if sys.argv[1] == "death":
        death(*sys.argv[2:])
    tilewire.init()
    for name in sys.argv[1:]:
        function, *arguments = name.split(":")
        globals()[function](*map(int, arguments))
        print(f"passed {name} on PE {job()[0]}\n", end="")
    tilewire.barrier_all()
