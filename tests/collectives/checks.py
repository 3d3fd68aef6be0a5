"""Checks of `tilewire.kernels` that run on every PE of a job: `checks.py NAME[:INTEGER]...`.

Each PE makes every PE's input from a seed, and so can work out any result with PyTorch alone.
"""

import contextlib
import functools
import itertools
import os
import sys
import time

import numpy as np
import pytest
import torch
from torch.testing._internal.two_tensor import TwoTensor

import tilewire
from gpu.capturing import capture
from tilewire import kernels
from tilewire.kernels import MismatchError, tiles
from tilewire.kernels.group import group_of

ALGORITHMS = ("one_shot", "two_shot", "ring")
TOLERANCES = {torch.float32: 1e-5, torch.float16: 2**-10, torch.bfloat16: 2**-7}


def job():
    return tilewire.my_pe(), tilewire.n_pes()


def here(tensor):
    return tensor.to("cuda" if tilewire.current_gpu() else "cpu", copy=True)


def symmetric(tensor):
    return tilewire.zeros(tensor.shape, tensor.dtype).copy_(tensor)


def host(tensor):
    tilewire.synchronize()
    return tensor.cpu().as_subclass(torch.Tensor)


def draw(shape, dtype=torch.float32, seed=0):
    generator = torch.Generator().manual_seed(seed)
    if dtype.is_floating_point:
        return torch.randn(shape, generator=generator).to(dtype)
    return torch.randint(-100, 100, shape, generator=generator).to(dtype)


def assert_equal(actual, expected):
    actual = host(actual)
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    if not torch.equal(actual, expected):
        torch.testing.assert_close(actual, expected, rtol=0, atol=0, equal_nan=True)


def workspace():
    return group_of("", tilewire.TEAM_WORLD).workspace


def gpu_kernels():
    """The later checks run a GPU's kernels on the CPU, and not the runtime's collectives."""
    workspace().uses_kernels = True


def in_order(terms, combine=torch.add):
    """By rank. If each PE is a machine of its own, a tree joins them in up to four runs."""
    is_tree = workspace().networked and not workspace().uses_kernels

    def fold(rows):
        if is_tree and len(rows) > 4:
            rows = [fold(rows[len(rows) * i // 4 : len(rows) * (i + 1) // 4]) for i in range(4)]
        return functools.reduce(combine, rows)

    is_narrow = terms.dtype in (torch.float16, torch.bfloat16)
    return fold(terms.float() if is_narrow else terms).to(terms.dtype)


def check_all_reduce(terms, algorithm, place=here):
    me, n = job()
    mine = place(terms[me])
    result = kernels.all_reduce(mine, algorithm=algorithm)
    assert result is mine
    if algorithm != "ring" or not terms.is_floating_point():
        assert_equal(result, in_order(terms))
        return
    # A ring starts each part at another rank.
    torch.testing.assert_close(host(result), terms.double().sum(0).to(terms.dtype))
    assert_equal(kernels.all_gather(result), host(result).expand(n, *result.shape))
    assert_equal(kernels.all_reduce(here(terms[me]), algorithm=algorithm), host(result))


def check_every_collective(count, place=here, dtype=torch.float32):
    me, n = job()
    rows = draw((n, count), dtype, count)
    for algorithm in (*ALGORITHMS, None):
        check_all_reduce(rows, algorithm, place)
    assert_equal(kernels.all_gather(here(rows[me]), out=place(torch.zeros_like(rows))), rows)
    assert_equal(kernels.broadcast(place(rows[me]), n - 1), rows[n - 1])
    assert_equal(kernels.gather(here(rows[me]), n // 2), rows[: n * (me == n // 2)])
    out = place(torch.zeros_like(rows[0]))
    assert_equal(kernels.scatter(here(rows) if me == 0 else None, 0, out=out), rows[me])

    table = draw((n, n, -(-count // n)), dtype, count)
    assert_equal(kernels.reduce_scatter(place(table[me])), in_order(table[:, me])[None])
    out = place(torch.zeros_like(table[me]))
    assert_equal(kernels.all_to_all(here(table[me]), out=out), table[:, me])

    counts = np.random.default_rng(count).integers(0, 3, (n, n)) * (
        count // (3 * n) + min(count, 1)
    )
    sent = [draw((row.sum(), 3), dtype, pe).split(row.tolist()) for pe, row in enumerate(counts)]
    result = kernels.all_to_all(here(torch.cat(sent[me])), counts[me], counts[:, me])
    assert_equal(result, torch.cat([parts[me] for parts in sent]))


def sizes(large):
    """`large` elements should outgrow the slots."""
    for count in (0, 1, 1001, large):
        check_every_collective(count)
    check_every_collective(large, symmetric)


def types():
    me, n = job()
    for dtype in (torch.bfloat16, torch.float16, torch.int32):
        check_every_collective(777, dtype=dtype)
    bitwise = {"and": torch.bitwise_and, "or": torch.bitwise_or, "xor": torch.bitwise_xor}
    others = {"sum": torch.add, "product": torch.mul, "min": torch.minimum, "max": torch.maximum}
    for dtype, op in (
        *((torch.int64, "sum"), (torch.int8, "product"), (torch.uint8, "max")),
        *((torch.int16, "and"), (torch.int32, "or"), (torch.int64, "xor")),
        *((torch.float64, "sum"), (torch.bfloat16, "min"), (torch.float32, "max")),
        *((torch.bool, "sum"), (torch.bool, "min")),
    ):
        terms = draw((n, 301)) > 0.5 if dtype == torch.bool else draw((n, 301), dtype)
        if dtype.is_floating_point:
            terms[n // 2, 7] = float("nan")
        expected = in_order(terms, (bitwise | others)[op])
        assert_equal(kernels.all_reduce(here(terms[me]), op), expected)
    terms = draw((n, n, 50))
    assert_equal(kernels.reduce_scatter(here(terms[me]), "avg")[0], in_order(terms[:, me]) / n)


def narrow_floats():
    """Every value of 16 bits meets others at random, so results overflow, underflow and tie."""
    me, n = job()
    generator = torch.Generator().manual_seed(0)
    bits = torch.stack([torch.randperm(1 << 16, generator=generator) for _ in range(n)]).short()
    for dtype in (torch.float16, torch.bfloat16):
        for op, combine in (("sum", torch.add), ("product", torch.mul)):
            terms = bits.view(dtype)
            assert_equal(kernels.all_reduce(here(terms[me]), op), in_order(terms, combine))


def layouts():
    """Twice each, since a repeated call takes a shorter way."""
    me, n = job()
    table = draw((n, n, 70))
    total = in_order(table)
    for _ in range(2):
        assert_equal(kernels.all_reduce(here(table[me])), total)
        columns = here(table[me].T.contiguous())
        kernels.all_reduce(columns.T)
        assert_equal(columns, total.T)
        source, out = here(table[me]), here(torch.zeros(n * 70))
        assert_equal(kernels.all_reduce(source, out=out), total.ravel())
        assert_equal(source, table[me])
        shifted = here(torch.cat([table[me].ravel(), torch.zeros(1)]))
        assert_equal(kernels.all_reduce(shifted[:-1], out=shifted[1:]), total.ravel())

        source = here(table[me])
        assert_equal(kernels.reduce_scatter(source, out=source[me]), total[me])
        source = here(table[me])
        assert_equal(kernels.all_gather(source[me], out=source), table[range(n), range(n)])
        source = here(table[me])
        assert_equal(kernels.all_to_all(source, out=source), table[:, me])
        assert_equal(kernels.all_reduce(here(torch.tensor(1.5))), torch.tensor(1.5 * n))
        if not tilewire.current_gpu():
            array = table[me].numpy().copy()
            np.testing.assert_array_equal(kernels.all_reduce(array), total)
            np.testing.assert_array_equal(
                kernels.all_reduce(array[::-1], "max"), total.numpy()[::-1]
            )
            conjugate = torch.tensor([1j, 2j]).conj()
            assert_equal(kernels.all_gather(conjugate), torch.tensor([[-1j, -2j]] * n))

    # Symmetric, but not at one place on all PEs, and then on one PE only.
    large = draw((n, 300_000))
    rows = symmetric(large)
    assert_equal(kernels.all_reduce(rows[me], algorithm="two_shot"), in_order(large))
    out = rows if me == 0 else here(large * 0)
    assert_equal(kernels.all_gather(here(large[me]), out=out), large)
    for alone in (0, n - 1):
        rows.copy_(here(large))
        own = rows[me] if me == alone else here(large[me])
        share = kernels.reduce_scatter(own[: n * 30_000])
        assert_equal(share, in_order(large)[me * 30_000 :][:30_000])
        assert_equal(kernels.all_reduce(own), in_order(large))

    def differ_too():
        kernels.all_reduce(rows[me, 1:] if me == 0 else here(large[me]))
        tilewire.synchronize()

    if n > 1:
        with pytest.raises(MismatchError):
            differ_too()
        tilewire.barrier_all()
    tilewire.free(rows)


def teams():
    me, n = job()
    kernels.prepare()
    rows = draw((n, 999))
    for start, stride, size in ((0, 2, (n + 1) // 2), (n - 1, -1, max(n - 1, 1))):
        # The second takes the first one's number.
        team = tilewire.team_split_strided(tilewire.TEAM_WORLD, start, stride, size)
        members = list(range(start, start + stride * size, stride))
        if me in members:
            assert_equal(kernels.all_reduce(here(rows[me]), team=team), in_order(rows[members]))
            assert_equal(kernels.broadcast(here(rows[me]), 0, team=team), rows[start])
        assert_equal(kernels.all_reduce(here(rows[me])), in_order(rows))
        tilewire.team_destroy(team)
    shuffled = np.random.default_rng(1).permutation(n).tolist()
    for members in (shuffled[: n // 2], shuffled[n // 2 :]):
        if me in members:
            assert_equal(kernels.all_gather(here(rows[me]), team=members), rows[members])
            kernels.barrier(team=members)


def calls_and_results(rounds, width):
    """Gives this PE's input for each round, and each collective with its result in each round."""
    me, n = job()
    base = (torch.arange(n * n * width) % 9973).float().view(n, n, width)
    table = base + torch.arange(rounds).view(-1, 1, 1, 1)
    total, unit = table.sum(1), width // 2
    counts = [(me + pe) % 3 * unit for pe in range(n)]
    first = [sum((pe + to) % 3 * unit for to in range(me)) for pe in range(n)]
    uneven = [table[:, pe].flatten(1)[:, first[pe] : first[pe] + counts[pe]] for pe in range(n)]
    return here(table[:, me]), [
        *((functools.partial(kernels.all_reduce, algorithm=a), total) for a in ALGORITHMS),
        (kernels.all_gather, table),
        (kernels.reduce_scatter, total[:, me, None]),
        (lambda x: kernels.broadcast(x, n // 2), table[:, n // 2]),
        (lambda x: kernels.gather(x, n - 1), table[:, : n * (me == n - 1)]),
        (lambda x: kernels.scatter(x, 0, out=torch.empty_like(x[0])), table[:, 0, me]),
        (kernels.all_to_all, table[:, :, me]),
        (
            lambda x: kernels.all_to_all(x.ravel()[: sum(counts)], counts, counts),
            torch.cat(uneven, 1),
        ),
    ]


def back_to_back(rounds, width=37):
    """Nothing comes between the calls, and each one's values are new."""
    inputs, cases = calls_and_results(rounds, width)
    for call, expected in cases:
        results = [call(values) for values in inputs.clone()]
        assert_equal(torch.stack(results), expected)


def repeat(call, inputs, expected, rounds):
    """For results that are too large to keep. Each is compared where it lies, with no wait."""
    expected, wrong = here(expected), here(torch.tensor(False))
    for turn in itertools.islice(itertools.cycle(range(len(inputs))), rounds):
        result = call(inputs[turn].clone())
        assert result.shape == expected[turn].shape
        wrong |= (result != expected[turn]).any()
    assert not host(wrong)


def large_back_to_back(rounds, large):
    inputs, cases = calls_and_results(3, large // tilewire.n_pes() | 1)
    for call, expected in cases:
        repeat(call, inputs, expected, rounds)


def changing_counts():
    """Each call needs a plan of its own, and those are not all kept."""
    n = tilewire.n_pes()
    values = here(torch.ones(1100 * n))
    for count in range(1100):
        kernels.all_to_all(values[: count * n], [count] * n, [count] * n)
    assert len(workspace().plans) < 1100


def mismatches():
    me, n = job()
    odd = me == n - 1
    on_cpu = not workspace().uses_kernels

    def expect(call, detail, error=MismatchError):
        def call_and_finish():
            call()
            tilewire.synchronize()

        with pytest.raises(error, match=detail if on_cpu else None):
            call_and_finish()
        tilewire.barrier_all()
        assert_equal(kernels.all_reduce(here(torch.ones(5))), torch.full((5,), float(n)))

    def ones(*shape, dtype=torch.float32):
        return here(torch.ones(shape, dtype=dtype))

    untouched = ones(3, 4) if odd else ones(4, 3)
    expect(lambda: kernels.all_reduce(untouched), rf"PE {n - 1}: all_reduce\(float32\[3, 4\], sum")
    assert host(untouched).eq(1).all()
    expect(lambda: kernels.all_reduce(ones(1 << 20 if odd else 0)), r"\[0\][^$]*\[1048576\]")
    expect(lambda: kernels.all_gather(ones(2, dtype=torch.int32) if odd else ones(2)), "int32")
    expect(lambda: kernels.all_reduce(ones(2), "max" if odd else "sum"), "max")
    expect(lambda: kernels.broadcast(ones(2), me), "root=1")
    expect(lambda: kernels.barrier() if odd else kernels.reduce_scatter(ones(n)), r"barrier\(\)")
    receives = [1 + (odd and pe == 0) for pe in range(n)]
    expect(lambda: kernels.all_to_all(ones(n), [1] * n, receives), "another count")
    # One PE's arguments are wrong in themselves.
    expect(lambda: kernels.reduce_scatter(ones(n + odd)), "cannot share the first", ValueError)
    expect(lambda: kernels.all_gather(ones(2), out=ones(2 * n + odd)), "must hold", ValueError)
    expect(lambda: kernels.AllGatherGemm(8, 8 + odd, torch.float32), "k=9")


def bad_arguments():
    me, n = job()
    values, freed = here(torch.ones(4)), here(torch.ones(4))
    kernels.all_reduce(values)
    freed.untyped_storage().resize_(0)
    wrapper = TwoTensor(values, values)
    for call, error, message in (
        (lambda: kernels.all_reduce([1.0]), TypeError, "must be a tensor or an array, not list"),
        (lambda: kernels.all_reduce(values, "xor"), ValueError, "`op` for float32 must be one of"),
        (lambda: kernels.all_reduce(values, algorithm="tree"), ValueError, "not 'tree'"),
        (lambda: kernels.all_reduce(here(torch.ones(2) * 1j)), TypeError, "cannot reduce complex"),
        (lambda: kernels.all_reduce(torch.ones(4, device="meta")), ValueError, "is on meta"),
        (lambda: kernels.all_reduce(torch.ones(4).to_sparse()), TypeError, "must be dense"),
        (lambda: kernels.all_reduce(freed), TypeError, "has no memory of its own"),
        (lambda: kernels.all_reduce(values, out=wrapper), TypeError, "has no memory of its own"),
        (lambda: kernels.all_gather(np.array([None])), TypeError, "Python objects"),
        (lambda: kernels.broadcast(values, n), ValueError, "`root` must be a rank below"),
        (lambda: kernels.all_to_all(values, [5] * n, [5] * n), ValueError, "there are 4 rows"),
        (lambda: kernels.all_to_all(values, [4]), ValueError, "_counts` must be"),
        (lambda: kernels.barrier(team=77), ValueError, "is not in the team 77"),
        (lambda: kernels.barrier(team=(me, me)), ValueError, "different PEs"),
        (lambda: kernels.GemmReduceScatter(0, 8, torch.float32), ValueError, "`max_rows` must"),
        (lambda: kernels.AllGatherGemm(8, 8, torch.int32), TypeError, "`dtype` must be"),
    ):
        with pytest.raises(error, match=message):
            call()


def routing(pe, most, n_experts, top_k, seed):
    generator = torch.Generator().manual_seed(1000 * seed + pe)
    tokens = (most, 0, most // 2)[(pe + seed) % 3]
    experts = torch.rand(tokens, n_experts, generator=generator).argsort(1)[:, :top_k]
    experts[torch.rand(tokens, top_k, generator=generator) < 0.1] = -1
    return experts.contiguous(), torch.rand(tokens, top_k, generator=generator)


def check_experts(exchange, shape, dtype, fp8, seed):
    """Expert `e` multiplies by `e + 1`."""
    me, n = job()
    most, hidden, n_experts, top_k = shape
    routes = [routing(pe, most, n_experts, top_k, seed) for pe in range(n)]
    tokens = [draw((len(routes[pe][0]), hidden), dtype, seed + pe) for pe in range(n)]
    experts, weights = routes[me]
    received, counts, scales = exchange.dispatch(here(tokens[me]), here(experts))
    received = host(received).float()
    if fp8:
        received *= host(scales).repeat_interleave(128, -1)[..., :hidden]
    # float8_e4m3fn keeps 3 bits after the leading one.
    close = {"rtol": 2**-4 + 2**-6, "atol": 1e-4} if fp8 else {"rtol": 0, "atol": 0}
    own = torch.arange(n_experts).chunk(n)[me]
    for rows, count, expert in zip(received, host(counts), own, strict=True):
        sent = torch.cat([tokens[pe][(routes[pe][0] == expert).any(1)] for pe in range(n)])
        torch.testing.assert_close(rows[:count], sent.float(), **close)

    results = here((received * (own[:, None, None] + 1)).to(dtype))
    combined = host(exchange.combine(results, here(weights)))
    assert combined.dtype == dtype
    expected = tokens[me].float() * (weights * (experts + 1)).sum(1, keepdim=True)
    rtol = close["rtol"] + (1e-5 if dtype == torch.float32 else 2**-7)
    torch.testing.assert_close(combined.float(), expected, rtol=rtol, atol=1e-4 * n_experts * top_k)


def experts(rounds):
    n = tilewire.n_pes()
    shape = (9, 200, 3 * n, 3)
    for dtype, fp8 in ((torch.float32, False), (torch.bfloat16, True)):
        exchange = kernels.ExpertExchange(*shape, dtype, fp8=fp8)
        for seed in range(rounds):
            check_experts(exchange, shape, dtype, fp8, seed)

    def dispatch(choices):
        exchange.dispatch(here(torch.ones(9, 200, dtype=dtype)), here(torch.tensor([choices] * 9)))
        tilewire.synchronize()

    for choices in ([0, 1, 3 * n], [-2, 0, 1], [1, 1, 1]):
        with pytest.raises(ValueError, match="out of range, or repeats"):
            dispatch(choices)
    check_experts(exchange, shape, dtype, fp8, 0)
    exchange.free()
    with pytest.raises(RuntimeError, match="has been freed"):
        dispatch([0, 1, 2])


def right_factor(matrix, transposed):
    return here(matrix.T.contiguous()).T if transposed else here(matrix)


def check_gathering(gathering, m, width, other, dtype, transposed, seed):
    me, n = job()
    a, b = draw((n, m, width), dtype, seed), draw((width, other), dtype, seed + me + 1)
    tolerance = TOLERANCES[dtype]
    result = host(gathering(here(a[me]), right_factor(b, transposed))).float()
    expected = a.flatten(0, 1).float() @ b.float()
    torch.testing.assert_close(result, expected, rtol=tolerance, atol=1e-4 * width**0.5)


def check_scattering(scattering, m, width, other, dtype, transposed, seed):
    me, n = job()
    tolerance = TOLERANCES[dtype]
    a, b = draw((n, n * m, other), dtype, seed), draw((n, other, width), dtype, seed + 1)
    result = host(scattering(here(a[me]), right_factor(b[me], transposed))).float()
    expected = (a[:, me * m : (me + 1) * m].float() @ b.float()).sum(0)
    # Each member's term is rounded to the type before it travels.
    torch.testing.assert_close(
        result, expected, rtol=tolerance, atol=3 * tolerance * n * other**0.5
    )


def products(rounds):
    for dtype, width, other, transposed in (
        (torch.float32, 131, 135, False),
        (torch.bfloat16, 272, 304, True),
    ):
        pair = (
            kernels.AllGatherGemm(150, width, dtype),
            kernels.GemmReduceScatter(150, width, dtype),
        )
        rows = itertools.chain([150, 0], itertools.repeat(3, rounds))
        for seed, m in enumerate(rows):
            check_gathering(pair[0], m, width, other, dtype, transposed, seed)
            check_scattering(pair[1], m, width, other, dtype, transposed, seed)
        for operation in pair:
            operation.free()


def every_tile():
    """With over two tiles for each program in each turn. A CPU borrows Hopper's tiles for this."""
    own = workspace()
    tiling = tiles.tiling_for(True, own.generation if own.on_gpu else 9, "bfloat16")
    for tile in tiling.tiles:
        m, wide = (2 * own.programs // 3 + 1) * tile.rows - 16, 3 * tile.columns - 16
        # The last two leave the result, and then a factor too, without a descriptor.
        for n, k, transposed in ((wide, 208, 1), (wide, 208, 0), (wide - 1, 80, 1), (wide, 71, 0)):
            gathering = kernels.AllGatherGemm(m, k, torch.bfloat16)
            scattering = kernels.GemmReduceScatter(2 * m, n, torch.bfloat16)
            gathering._tiling = scattering._tiling = tiling._replace(tiles=(tile,))
            check_gathering(gathering, m, k, n, torch.bfloat16, transposed, 0)
            check_scattering(scattering, m, n, k, torch.bfloat16, transposed, 0)
            gathering.free()
            scattering.free()


def tokens_sent_on():
    """What an expert has received is dispatched again, from where it lies."""
    me, n = job()
    exchange = kernels.ExpertExchange(64, 200, n, 1, torch.float32)
    tokens, onward = draw((n, 64, 200)), here(torch.full((64, 1), (me + 1) % n))
    rows = here(tokens[me])
    for hop in range(1, 4):
        rows = exchange.dispatch(rows, onward).tokens[0, :64]
        assert_equal(rows, tokens[(me - hop) % n])
    exchange.free()


@contextlib.contextmanager
def layer(rows, width, dtype):
    """Multiplies by 3 times the number of PEs, with new routes each time."""
    me, n = job()
    exchange = kernels.ExpertExchange(rows + 5, width, 3 * n, 3, dtype)
    gathering = kernels.AllGatherGemm(max(rows, 1), width, dtype)
    scattering = kernels.GemmReduceScatter(max(rows, 1), width, dtype)
    chosen = draw((7, rows, 3 * n), seed=me).argsort(2)[..., :3].contiguous()
    routes, identity = itertools.cycle(here(chosen)), here(torch.eye(width, dtype=dtype))
    weights = here(torch.ones(rows, 3))

    def call(values):
        tripled = exchange.combine(exchange.dispatch(values, next(routes)).tokens, weights)
        return scattering(gathering(tripled, identity), identity)

    yield call
    for operation in (exchange, gathering, scattering):
        operation.free()


def layers_back_to_back(rounds, rows=5):
    """Sums of whole numbers, which are exact."""
    me, n = job()
    tokens = draw((rounds, n, rows, 200), torch.int8)[:, me].float()
    with layer(rows, 200, torch.float32) as call:
        assert_equal(torch.stack([call(values) for values in here(tokens)]), 3 * n * tokens)


def large_layers_back_to_back(rounds, large):
    me, n = job()
    rows = large // 1000 | 1
    # Small enough for their sums to be exact in bfloat16.
    tokens = (draw((3, rows, 264), torch.int8, me) % 10).bfloat16()
    with layer(rows, 264, torch.bfloat16) as call:
        repeat(call, here(tokens), 3 * n * tokens, rounds)


def many_tokens():
    """Their choices take several blocks, and the last is not full."""
    shape = (1500, 8, 2 * tilewire.n_pes(), 2)
    exchange = kernels.ExpertExchange(*shape, torch.float32)
    for seed in range(3):
        check_experts(exchange, shape, torch.float32, False, seed)
    exchange.free()


def graphs():
    """On a GPU, one capture is replayed with new values and new routes."""
    me, n = job()
    exchange = kernels.ExpertExchange(8, 256, 2 * n, 2, torch.bfloat16)
    tokens, weights = here(torch.zeros(8, 256).bfloat16()), here(torch.ones(8, 2))
    chosen = here(torch.full((8, 2), -1))
    out, total = torch.empty_like(tokens), torch.empty_like(tokens)
    gathering = kernels.AllGatherGemm(8, 256, torch.bfloat16)
    scattering = kernels.GemmReduceScatter(8, 256, torch.bfloat16)
    identity, gathered = here(torch.eye(256).bfloat16()), here(torch.zeros(n * 8, 256).bfloat16())
    summed = torch.empty_like(tokens)

    def step():
        exchange.combine(exchange.dispatch(tokens, chosen).tokens, weights, out=out)
        kernels.all_reduce(out, out=total)
        scattering(gathering(tokens, identity, out=gathered), identity, out=summed)

    step()
    tilewire.barrier_all()
    graph = capture(step)
    for seed in range(5):
        values = draw((n, 8, 256), torch.bfloat16, seed)
        tokens.copy_(values[me])
        chosen.copy_(draw((8, 2 * n), seed=seed + me).argsort(1)[:, :2].contiguous())
        tilewire.barrier_all()
        graph.replay()
        assert_equal(total, in_order(2 * values))
        assert_equal(summed, in_order(values[me].expand(n, 8, 256)))


def streams():
    """On a GPU, PE 0's second collective could otherwise overtake its first."""
    me, n = job()
    values = [here(torch.ones(count)) for count in (5, 6)]
    for each in values:
        kernels.all_reduce(each)
    tilewire.barrier_all()
    for each, cycles in zip(values, (10**9 * (me == 0), 0), strict=True):
        with torch.cuda.stream(torch.cuda.Stream()):
            torch.cuda._sleep(cycles)
            kernels.all_reduce(each)
    for each in values:
        assert_equal(each, torch.full(each.shape, float(n * n)))


def after_a_timeout():
    """On a GPU, with a short timeout. PE 1 must not take PE 0's second call for its first."""
    me, _ = job()
    values = here(torch.ones(5))
    kernels.all_reduce(values)
    tilewire.barrier_all()

    def call_and_finish():
        kernels.all_reduce(values)
        tilewire.synchronize()

    if me == 0:
        with pytest.raises(RuntimeError, match="timed out"):
            call_and_finish()
    else:
        time.sleep(1.5 * float(os.environ["TILEWIRE_TIMEOUT"]))
    expected = (RuntimeError, "out of step") if me == 0 else (MismatchError, "did not")
    with pytest.raises(expected[0], match=expected[1]):
        call_and_finish()


if __name__ == "__main__":
    tilewire.init()
    for name in sys.argv[1:]:
        function, *arguments = name.split(":")
        start = time.monotonic()
        globals()[function](*map(int, arguments))
        print(f"passed {name} on PE {job()[0]} in {time.monotonic() - start:.1f} s\n", end="")
    tilewire.barrier_all()
