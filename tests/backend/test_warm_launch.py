"""`kernel[grid](...)` beside Triton's own path, which is `kernel.run`."""

import copy
import enum
import gc
import random
import sys
import weakref
from collections import namedtuple
from unittest import mock

import numpy as np
import pytest
import torch
import triton
import triton.language as tl
from triton import knobs
from triton.runtime import driver

from emulation import Machine

pytestmark = pytest.mark.oldest_triton

STEP = tl.constexpr(3)
Pair = namedtuple("Pair", "first second")
Size = enum.IntEnum("Size", {"ONE": 1, "SIXTEEN": 16})


def add_step(out, x, BLOCK: tl.constexpr = 1):
    tl.store(out + tl.program_id(0) + tl.arange(0, BLOCK), x + STEP)


def python_calls(action):
    calls = []
    sys.setprofile(lambda frame, event, _: event == "call" and calls.append(frame.f_code.co_name))
    try:
        action()
    finally:
        sys.setprofile(None)
    return calls[1:]


@pytest.fixture
def out():
    return torch.zeros(4, dtype=torch.int64)


@pytest.fixture
def kernel(out):
    """Warm for `kernel[grid](out, 5)`."""
    kernel = triton.jit(add_step)
    for _ in range(3):
        kernel[(1,)](out, 5)
    assert python_calls(lambda: kernel[(1,)](out, 5)) == []
    out.zero_()
    return kernel


@pytest.mark.parametrize("make", [torch.zeros, np.zeros])
def test_a_warm_launch_runs_no_python(make):
    @triton.jit
    def kernel(out, pair, nothing, flag, TYPE: tl.constexpr, NAME: tl.constexpr, scale=2.0):
        tl.store(out, (pair.first + pair.second[0]) * scale + STEP)

    out = make(1)
    options = {"TYPE": tl.float16, "NAME": tl.constexpr("a"), "num_warps": 2, "extern_libs": {}}
    for first in (2, 3, 5):
        kernel[(1,)](out, Pair(first, (0.5,)), None, True, **options)
    pair = Pair(7, (1.5,))
    assert python_calls(lambda: kernel[1, 1](out, pair, None, False, **options)) == []
    assert out[0] == 20


@triton.jit
def helper(x):
    return x


def probe(a, b=5, C: tl.constexpr = 0, d: tl.int64 = 0, e=0):
    pass


def outcome(function, *arguments, **keywords):
    try:
        return function(*arguments, **keywords)
    except Exception as error:
        return type(error), str(error)


def test_random_calls_get_the_kernel_or_the_error_that_triton_gives():
    kernel = triton.jit(probe, do_not_specialize=["e"])
    compiled = kernel.warmup(None, grid=(1,))

    def compile_nothing(source, **_):
        """A kernel of its own, with this signature, over code that reads no argument."""
        result = copy.copy(compiled)
        result.src, result.module, result._run = source, None, None
        return result

    kernel.compile = compile_nothing
    floats = torch.zeros(8)
    integers = [0, 1, 2, -1, 16, -16, 17, 2**31 - 1, 2**31, -(2**31), -(2**31) - 1, 2**32, 2**63]
    simple = [*integers, 2**64, True, False, None, 0.0, -0.0, 1.0, 1e300, *Size, "a", tl.float16]
    simple += [tl.float32, helper, tl.constexpr(1), tl.constexpr(2), (), (1,), (2,), ((2,), 2)]
    simple += [(2, (2,)), (2, 2), Pair(2, 2), [2]]
    memory = [floats, floats[1:], floats[4:], floats.half(), torch.nn.Parameter(floats)]
    memory += [floats.numpy(), np.zeros(1, np.int8), np.int64(1), np.float32(1), (floats, 1)]
    memory += [(floats[1:], 1), triton.reinterpret(floats, tl.int32), floats.to_sparse()]
    memory += [floats.view(each) for each in (torch.uint8, torch.uint4, torch.bool, torch.cfloat)]
    values = {"a": simple + memory, "b": simple + memory, "C": simple, "d": integers, "e": integers}
    options = {"num_warps": [1, 2, 3], "debug": [False, True], "misspelt": [1], "grid": [(1,)]}

    generator = random.Random(0)
    usual = {"a": floats, "b": 5, "C": 0, "d": 0, "e": 0}
    warm = 0
    for _ in range(3000):
        name = generator.choice(list(values))
        chosen = usual | {name: generator.choice(values[name])}
        count = generator.randrange(6)
        arguments = list(chosen.values())[:count]
        # Now and then a name is missing, or is given twice.
        names = [each for each in list(chosen)[count:] if generator.random() < 0.8]
        names += ["a"] * (generator.random() < 0.02)
        keywords = {each: chosen[each] for each in generator.sample(names, len(names))}
        if generator.random() < 0.1:
            option = generator.choice(list(options))
            keywords[option] = generator.choice(options[option])
        results = []
        launch = kernel[(1,)]
        calls = python_calls(lambda: results.append(outcome(launch, *arguments, **keywords)))  # noqa: B023
        stock = triton.KernelInterface.__getitem__(kernel, (1,))
        assert results == [outcome(stock, *arguments, **keywords)], (arguments, keywords)
        warm += calls == ["outcome"]
    assert warm > 1500


@pytest.mark.parametrize(
    "grid", [(2,), [3, 1], (1, 1, 1, 9), (0,), (np.int8(2),), (), (-1,), (1.0,), 3, "a"], ids=str
)
def test_a_grid_means_what_it_does_to_triton(kernel, out, grid):
    expected = torch.zeros_like(out)
    for given in (grid, lambda _: grid):
        result = outcome(kernel[given], out, 5)
        stock = outcome(kernel.run, expected, 5, grid=given, warmup=False)
        assert result is stock or result[0] is stock[0]
        assert torch.equal(out, expected)


def test_a_grids_function_gets_every_argument_and_may_change_them(kernel, out):
    def grid(meta):
        assert list(meta.items()) == [("out", out), ("x", 5), ("BLOCK", 1)]
        meta["x"] = 7
        out.set_(torch.zeros(4, dtype=torch.int64))
        return (2,)

    assert python_calls(lambda: kernel[grid](x=5, out=out)) == ["grid"]
    assert out.tolist() == [10, 10, 0, 0]


def test_a_changed_global_is_an_error(kernel, out):
    for change in (
        mock.patch.dict(globals(), STEP=tl.constexpr(4)),
        mock.patch.object(STEP, "value", 4),
    ):
        with change, pytest.raises(RuntimeError, match="STEP has changed"):
            kernel[(1,)](out, 5)
    with mock.patch.dict(globals(), STEP=tl.constexpr(3)):
        kernel[(1,)](out, 5)
    assert out[0] == 8


def test_a_function_as_a_constant_may_get_new_source(out):
    @triton.jit
    def apply(out, FUNCTION: tl.constexpr):
        tl.store(out, FUNCTION(5))

    function = triton.jit(helper.fn)
    for _ in range(3):
        apply[(1,)](out, function)
    function._unsafe_update_src(function.src.replace("return x", "return x + 1"))
    apply[(1,)](out, function)
    assert out[0] == 6


def test_hooks_run_on_every_launch(kernel, out):
    seen = []

    def hook(*arguments, **_):
        seen.append(arguments)

    for name in ("launch_enter_hook", "launch_exit_hook"):
        chain = getattr(knobs.runtime, name)
        chain.add(hook)
        for _ in range(2):
            kernel[(1,)](out, 5)
        chain.remove(hook)
        with mock.patch.object(knobs.runtime, name, hook):
            for _ in range(2):
                kernel[(1,)](out, 5)
    assert [metadata.get()["name"] for (metadata,) in seen] == ["add_step"] * 8
    kernel.add_pre_run_hook(hook)
    for _ in range(2):
        kernel[(1,)](out, 5)
    assert seen[8:] == [(out, 5)] * 2


def test_a_replaced_method_is_called(kernel, out):
    for owner in (kernel, triton.JITFunction):
        with mock.patch.object(owner, "run", return_value="replaced"):
            assert [kernel[(1,)](out, 5) for _ in range(2)] == ["replaced"] * 2
    other = copy.copy(kernel)
    other.run = lambda *_, **__: "replaced"
    assert other[(1,)](out, 5) == "replaced"
    assert not out.any()


def test_debug_mode_is_another_kernel(kernel, out):
    for owner in (kernel, knobs.runtime):
        with mock.patch.object(owner, "debug", True):
            assert kernel[(1,)](out, 5).metadata.debug
        assert not kernel[(1,)](out, 5).metadata.debug


@pytest.mark.parametrize("machine", [Machine("x86-64-v3")], indirect=True, ids=str)
def test_the_active_driver_decides(machine, out):
    kernel = triton.jit(add_step)
    for _ in range(2):
        for _ in range(3):
            assert kernel[(1,)](out, 5).metadata.target.arch == "x86-64-v3"
        with Machine("native").active():
            assert kernel[(1,)](out, 5).metadata.target.arch == "native"
    with mock.patch.object(driver, "_active", mock.Mock()) as gpu:
        gpu.get_current_device.side_effect = LookupError
        with pytest.raises(LookupError):
            kernel[(1,)](out, 5)


def test_a_kernel_that_leaves_tritons_cache_is_not_run_again(kernel, out):
    for clear in (lambda caches: caches.clear(), lambda caches: caches[-1][0].clear()):
        old = weakref.ref(kernel[(1,)](out, 5))
        clear(kernel.device_caches)
        assert kernel[(1,)](out, 5) is not old()
        gc.collect()
        assert old() is None
