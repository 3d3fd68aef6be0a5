"""Conversions are checked against a search of each format's values, which ml_dtypes lists."""

import ml_dtypes
import numpy as np
import pytest
import triton
import triton.language as tl

from emulation import Machine

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

FORMATS = {
    "fp16": np.float16,
    "bf16": ml_dtypes.bfloat16,
    "fp8e4nv": ml_dtypes.float8_e4m3fn,
    "fp8e5": ml_dtypes.float8_e5m2,
    "fp8e4b8": ml_dtypes.float8_e4m3fnuz,
    "fp8e5b16": ml_dtypes.float8_e5m2fnuz,
}
TYPES = {**FORMATS, "fp32": np.float32, "fp64": np.float64}
# RISC-V converts fp16 in software.
HOST_AND_RISCV = pytest.mark.parametrize(
    "machine", [Machine("native"), Machine("riscv64")], indirect=True, ids=str
)


@triton.jit
def convert_kernel(x_ptr, out_ptr, n, SOURCE: tl.constexpr, TO: tl.constexpr, MODE: tl.constexpr):
    offsets = tl.program_id(0) * 1024 + tl.arange(0, 1024)
    x = tl.load(x_ptr + offsets, mask=offsets < n).to(SOURCE, bitcast=True)
    y = x.to(TO, fp_downcast_rounding=MODE).to(out_ptr.dtype.element_ty, bitcast=True)
    tl.store(out_ptr + offsets, y, mask=offsets < n)


def codes(x):
    return x.view(f"u{x.itemsize}")


def convert(x, source, target, mode=None):
    out = np.empty(x.shape, TYPES.get(target, np.uint8))
    convert_kernel[(triton.cdiv(x.size, 1024),)](
        codes(x), codes(out), x.size, tl.dtype(source), tl.dtype(target), mode
    )
    return out


def every_value(name):
    size = np.dtype(FORMATS[name]).itemsize
    return np.arange(256**size, dtype=f"u{size}").view(FORMATS[name])


def magnitudes(name):
    """In the order of their codes."""
    values = every_value(name).astype(float)
    return values[np.isfinite(values) & ~np.signbit(values)]


def rounded(x, name, mode="rtne"):
    """`x` must be exact in its type, which may be long double."""
    steps = magnitudes(name)
    saturates = name.startswith("fp8")
    if not saturates:
        steps = np.append(steps, 2 * steps[-1] - steps[-2])
    a = np.abs(x)
    index = np.minimum(np.searchsorted(steps, a, side="right") - 1, len(steps) - 2)
    middle = (steps[index] + steps[index + 1]) / 2
    if mode == "rtne":
        index += (a > middle) | ((a == middle) & (index % 2 == 1))
    else:
        index += a >= steps[-1] if saturates else np.isinf(a)
    return np.where(np.isnan(x), np.nan, np.copysign(steps[index], x).astype(float)).astype(
        FORMATS[name]
    )


def assert_same(found, expected):
    found, expected = found.astype(float), expected.astype(float)
    np.testing.assert_array_equal(found, expected)
    np.testing.assert_array_equal(*(np.signbit(x[~np.isnan(x)]) for x in (found, expected)))


def hard_cases(name, dtype):
    """Each value and each tie, with their neighbours in `dtype`."""
    steps = magnitudes(name)
    steps = np.append(steps, 2 * steps[-1] - steps[-2])
    points = np.concatenate([steps, (steps[1:] + steps[:-1]) / 2, [np.inf, np.nan]]).astype(dtype)
    x = np.concatenate([points, np.nextafter(points, 0), np.nextafter(points, np.inf)])
    # The NaN whose mantissa would carry into the sign.
    x = np.append(x, np.array([-1], f"i{x.itemsize}").view(dtype))
    return np.concatenate([x, -x])


@HOST_AND_RISCV
@pytest.mark.parametrize("name", FORMATS)
def test_extension(name, machine):
    x = every_value(name)
    assert_same(convert(x, name, "fp32"), x)


@pytest.mark.parametrize("mode", ["rtne", "rtz"])
@pytest.mark.parametrize("source", ["fp32", "fp64"])
@pytest.mark.parametrize("name", FORMATS)
def test_rounding(name, source, mode):
    x = hard_cases(name, TYPES[source])
    assert_same(convert(x, source, name, mode), rounded(x, name, mode))


@pytest.mark.parametrize("machine", [Machine("riscv64")], indirect=True, ids=str)
@pytest.mark.parametrize("name", ["fp16", "bf16", "fp8e4nv"])
def test_rounding_in_emulation(name, machine):
    x = hard_cases(name, np.float32)
    assert_same(convert(x, "fp32", name), rounded(x, name))


@pytest.mark.parametrize(
    ("source", "target"),
    [("fp16", "bf16"), ("bf16", "fp16"), ("fp16", "fp8e5"), ("bf16", "fp8e4nv"), ("fp8e5", "bf16")],
)
def test_between_narrow_formats(source, target):
    x = every_value(source)
    assert_same(convert(x, source, target), rounded(x.astype(float), target))


def test_double_to_single_toward_zero():
    x = np.array([1 + 2**-24 + 2**-30, -(1 + 2**-23), 1e300, -np.inf, 2**-149 * 1.9, -1e-300])
    expected = [1, -(1 + 2**-23), np.finfo("f").max, -np.inf, 2**-149, -0.0]
    assert_same(convert(x, "fp64", "fp32", "rtz"), np.array(expected))


@pytest.mark.parametrize("source", ["int32", "int64", "uint64"])
def test_integers_round_once(source):
    top = np.iinfo(source).max.bit_length() - 1
    ties = [(1 << power) + (odd << (power - 8)) for power in (9, 25, top) for odd in (1, 3)]
    x = np.array([0, np.iinfo(source).max] + [t + d for t in ties for d in (-1, 0, 1)], source)
    x = np.concatenate([x, -x])
    assert_same(convert(x, source, "bf16"), rounded(x.astype(np.longdouble), "bf16"))


@pytest.mark.oldest_triton
def test_fp8e4b15():
    code = np.arange(256, dtype=np.uint8)
    # The same fields as in e4m3fnuz, whose bias is 8.
    values = (code & 127).view(ml_dtypes.float8_e4m3fnuz).astype(float) * 2**-7
    values = np.where(code < 128, values, -values)
    assert_same(convert(code, "fp8e4b15", "fp32"), values)
    nudged = (values * (1 - 2**-10)).astype(np.float32)
    largest = np.minimum(code & 127, 126) | (code & 128)
    np.testing.assert_array_equal(convert(nudged, "fp32", "fp8e4b15"), largest)


@triton.jit
def arithmetic_kernel(x_ptr, y_ptr, out_ptr, TYPE: tl.constexpr, N: tl.constexpr):
    offsets = tl.arange(0, N)
    x = tl.load(x_ptr + offsets).to(TYPE, bitcast=True)
    y = tl.load(y_ptr + offsets).to(TYPE, bitcast=True)
    results = (x + y, x - y, x * y, tl.abs(x), tl.where(x < y, x, y), tl.clamp(x, -1.0, 2.0))
    for i in tl.static_range(len(results)):
        tl.store(out_ptr + i * N + offsets, results[i].to(TYPE).to(tl.uint16, bitcast=True))


@HOST_AND_RISCV
@pytest.mark.parametrize("name", ["fp16", "bf16"])
def test_arithmetic(name, machine):
    x, y = np.random.default_rng(0).choice(every_value(name), (2, 4096))
    found = np.empty((6, 4096), FORMATS[name])
    arithmetic_kernel[(1,)](codes(x), codes(y), codes(found), tl.dtype(name), 4096)
    a, b = x.astype(float), y.astype(float)
    exact = [a + b, a - b, a * b, abs(a), np.where(a < b, a, b), np.fmin(np.fmax(a, -1), 2)]
    assert_same(found, rounded(np.array(exact), name))


@triton.jit
def scaled_identity_kernel(codes_ptr, scales_ptr, out_ptr):
    """Triton's language reads the microscaling formats only through `tl.dot_scaled`."""
    rows, columns = tl.arange(0, 256)[:, None], tl.arange(0, 32)[None, :]
    pairs = tl.load(codes_ptr + tl.arange(0, 16)[None, :] + 0 * rows)
    identity = (tl.trans(columns) == columns).to(tl.bfloat16)
    product = tl.dot_scaled(pairs, tl.load(scales_ptr + rows), "e2m1", identity, None, "bf16")
    tl.store(out_ptr + rows * 32 + columns, product)


def test_extension_of_microscaling_formats():
    code = np.arange(32, dtype=np.uint8) % 16
    # The largest scales would overflow, and the least give denormals. 255 is NaN.
    scales = np.append(np.arange(255).clip(2, 252), 255).astype(np.uint8)
    found = np.empty((256, 32), np.float32)
    scaled_identity_kernel[(1,)](code[::2] | code[1::2] << 4, scales, found)
    values = code.view(ml_dtypes.float4_e2m1fn).astype(float)
    factors = scales.view(ml_dtypes.float8_e8m0fnu).astype(float)
    np.testing.assert_array_equal(found, np.outer(factors, values))
