"""The vector fp32 functions keep the bounds that docs/maths.md states.

With TILEWIRE_TEST_EXHAUSTIVE=1, they are also tried on every fp32, which takes about an hour.
"""

import os

import numpy as np
import pytest
import triton
import triton.language as tl
from scipy import special

from maths.evaluation import apply, assert_within, special_values

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

# The exact function, and the bound in ULP.
FUNCTIONS = {
    "exp": (np.exp, 2),
    "exp2": (np.exp2, 2),
    "exp10": (lambda x: 10**x, 0.51),
    "expm1": (np.expm1, 1.7),
    "log": (np.log, 1.2),
    "log2": (np.log2, 1.5),
    "log10": (np.log10, 0.51),
    "log1p": (np.log1p, 1.3),
    "erf": (special.erf, 3.5),
    "sinh": (np.sinh, 0.51),
    "cosh": (np.cosh, 0.51),
    "tanh": (np.tanh, 3.5),
    "sin": (np.sin, 1.6),
    "cos": (np.cos, 1.6),
    "rsqrt": (lambda x: 1 / np.sqrt(x), 1.5),
}


def samples(count):
    random = np.random.default_rng(0)
    any_bits = random.integers(2**32, size=count, dtype=np.uint32).view(np.float32)
    moderate = random.standard_normal(count) * 2 ** random.uniform(-4, 7, count)
    near_roots = np.arange(0, 2**17, 61) * (np.pi / 2)
    return np.concatenate([special_values("f"), any_bits, moderate, near_roots], dtype=np.float32)


def check(x):
    for name, found in apply(FUNCTIONS, x).items():
        exact, bound = FUNCTIONS[name]
        assert_within(bound, name, found, exact(x.astype(float)), x)


def test_bounds(machine):
    check(samples(100_000 if machine.target == "native" else 2000))


@pytest.mark.skipif(not os.environ.get("TILEWIRE_TEST_EXHAUSTIVE"), reason="takes an hour")
@pytest.mark.parametrize("sign", [0, 1 << 31])
def test_bounds_on_every_input(sign):
    for start in range(sign, sign + (1 << 31), 1 << 20):
        check((np.arange(1 << 20, dtype=np.uint32) + start).view(np.float32))


def test_exact_points():
    powers = np.arange(-149, 128, dtype=np.float32)
    np.testing.assert_array_equal(apply(["exp2"], powers)["exp2"], 2**powers)
    np.testing.assert_array_equal(apply(["log2"], 2**powers)["log2"], powers)
    found = apply(FUNCTIONS, np.array([0, 1, 5, 10, 1000, np.inf] * 8, np.float32))
    assert [found[name][0] for name in ("exp", "cos", "cosh", "exp10")] == [1] * 4
    assert found["log"][1] == 0
    assert list(found["log10"][3:5]) == [1, 3]
    # GELU's tails rely on these.
    assert list(found["erf"][2:6]) == [1] * 4
    assert list(found["tanh"][3:6]) == [1] * 3


def test_pow():
    random = np.random.default_rng(0)
    x = np.concatenate([special_values("f"), samples(100)[22:222]])[:, None]
    y = np.concatenate([special_values("f"), random.normal(0, 9, 200), [2**24 + 2]], dtype="f")
    assert_within(0.51, "pow", apply(["pow"], x, y)["pow"], x.astype(float) ** y, x, y)
    n = np.array([-(2**31), -3, -2, 0, 1, 2, 7, 2**24 + 1, 2**31 - 1], np.int32)
    assert_within(0.51, "pow", apply(["pow"], x, n, dtype="f")["pow"], x.astype(float) ** n, x, n)


@triton.jit
def shifted_exponentials(x_ptr, out_ptr, N: tl.constexpr):
    offsets = tl.arange(0, N)[:, None] * N + tl.arange(0, N)[None, :]
    x = tl.load(x_ptr + offsets)
    tl.store(out_ptr + offsets, tl.exp(x - tl.max(x, 1)[:, None]))
    tl.store(out_ptr + N * N + offsets, tl.exp2(x - tl.maximum(tl.max(x, 0), 3.0)[None, :]))
    # A maximum along the other axis bounds nothing.
    tl.store(out_ptr + 2 * N * N + offsets, tl.exp(x - tl.max(x, 0)[:, None]))


def test_exponential_of_a_difference_from_a_maximum(machine):
    x = np.random.default_rng(0).uniform(-150, 0, (32, 32)).astype(np.float32)
    x[0, :4] = [85, -np.inf, np.nan, -1e30]
    found = np.empty((3, 32, 32), np.float32)
    shifted_exponentials[(1,)](x, found, 32)
    differences = [
        x - np.nanmax(x, 1)[:, None],
        x - np.maximum(np.nanmax(x, 0), 3),
        x - np.nanmax(x, 0)[:, None],
    ]
    for name, result, difference in zip(("exp", "exp2", "exp"), found, differences, strict=True):
        exact, bound = FUNCTIONS[name]
        assert_within(bound, name, result, exact(difference.astype(float)), difference)
