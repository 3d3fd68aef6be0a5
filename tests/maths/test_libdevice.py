"""Every function of `triton.language.extra.libdevice`, against NumPy, mpmath or exact fractions."""

import inspect
import math
import operator
from fractions import Fraction

import mpmath
import numpy as np
import pytest
import triton
import triton.language as tl
from scipy import special
from triton.language.extra import libdevice

from emulation import Machine
from maths import test_elementary
from maths.evaluation import apply, assert_within, special_values

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
REALS = pytest.mark.parametrize("dtype", [np.float32, np.float64])


def c_round(x):
    return np.copysign(np.floor(np.abs(x) + 0.5), x)


def norm(*sides):
    return np.sqrt(sum(side * side for side in sides))


def reciprocal(function):
    return lambda *arguments: 1 / function(*arguments)


# These are checked for being the right function. Their accuracy is libm's, or exact.
REAL_FUNCTIONS = {
    1: {
        **{name: exact for name, (exact, _) in test_elementary.FUNCTIONS.items()},
        **{name: getattr(np, name) for name in ("abs", "floor", "ceil", "trunc", "rint", "sqrt")},
        **{name: getattr(np, name) for name in ("tan", "cbrt", "isnan", "isinf", "signbit")},
        **{f"a{name}": getattr(np, f"arc{name}") for name in ("sin", "cos", "tan")},
        **{f"a{name}h": getattr(np, f"arc{name}h") for name in ("sin", "cos", "tan")},
        **{name: getattr(special, name) for name in ("erfc", "j0", "j1", "y0", "y1")},
        "lgamma": special.gammaln,
        "tgamma": special.gamma,
        "rcbrt": reciprocal(np.cbrt),
        "nearbyint": np.rint,
        "llrint": np.rint,
        "round": c_round,
        "llround": c_round,
        "logb": lambda x: np.frexp(x)[1] - 1,
        "ilogb": lambda x: np.frexp(x)[1] - 1,
    },
    2: {
        **{name: getattr(np, name) for name in ("hypot", "fmod", "copysign", "nextafter")},
        "atan2": np.arctan2,
        "pow": np.power,
        "rhypot": reciprocal(norm),
        "remainder": lambda x, y: x - y * np.rint(x / y),
        "fdim": lambda x, y: np.maximum(x - y, 0),
    },
    3: {"fma": lambda x, y, z: x * y + z, "norm3d": norm, "rnorm3d": reciprocal(norm)},
    4: {"norm4d": norm, "rnorm4d": reciprocal(norm)},
}
ONLY_FOR = {
    (np.float32, 1): {
        **{
            f"fast_{name}f": REAL_FUNCTIONS[1][name]
            for name in ("sin", "cos", "tan", "tanh", "exp", "exp10", "log", "log2", "log10")
        },
        "finitef": np.isfinite,
        "saturatef": lambda x: np.clip(x, 0, 1),
        "rsqrt_rn": reciprocal(np.sqrt),
    },
    (np.float32, 2): {"fast_dividef": np.divide, "fast_powf": np.power},
    (np.float64, 1): {"isfinited": np.isfinite, "rcp64h": np.reciprocal},
}


@REALS
@pytest.mark.parametrize("count", REAL_FUNCTIONS)
def test_real_functions(count, dtype):
    functions = REAL_FUNCTIONS[count] | ONLY_FOR.get((dtype, count), {})
    inputs = np.random.default_rng(0).normal(0, 2, (count, 200)).astype(dtype)
    inputs[0, :4] = [0.5, -1.5, 2.5, 0.75]
    tolerance = 64 * np.finfo(dtype).eps
    for name, found in apply(functions, *inputs).items():
        expected = functions[name](*inputs.astype(float))
        np.testing.assert_allclose(found, expected, tolerance, tolerance, err_msg=name)


@REALS
def test_classification(dtype):
    x = special_values(dtype)
    finite = "finitef" if dtype == np.float32 else "isfinited"
    found = apply(["isnan", "isinf", "signbit", finite, "ilogb"], x, dtype=np.int32)
    for name, exact in zip(found, (np.isnan, np.isinf, np.signbit, np.isfinite), strict=False):
        np.testing.assert_array_equal(found[name], exact(x), err_msg=name)
    assert set(found["ilogb"][(x == 0) | np.isnan(x)]) == {-(2**31)}


MIXED_FUNCTIONS = ("ldexp", "scalbn", "pow", "jn", "yn")


@REALS
def test_functions_of_a_real_and_an_integer(dtype):
    x, n = np.linspace(0.5, 9, 7, dtype=dtype)[:, None], np.arange(5, dtype=np.int32)
    found = apply(MIXED_FUNCTIONS[:3], x, n - 2, dtype=dtype) | apply(MIXED_FUNCTIONS[3:], n, x)
    x = x.astype(float)
    expected = [*[np.ldexp(x, n - 2)] * 2, x ** (n - 2), special.jv(n, x), special.yv(n, x)]
    for name, exact in zip(found, expected, strict=True):
        np.testing.assert_allclose(
            found[name], exact, *[64 * np.finfo(dtype).eps] * 2, err_msg=name
        )


def erfc_inverse(y):
    start = special.erfcinv(max(float(y), 1e-320))
    return mpmath.findroot(lambda x: mpmath.log(mpmath.erfc(x) / y), start)


# What device/maths computes: the exact function, where to try it, and its bound in fp64 ULP.
WIDE = np.concatenate([np.linspace(-24.9, 24.9, 150), [-1e-5, 1e-200, 19.99, 25.01, 700.3]])
UNIT = np.concatenate([np.linspace(0.001, 0.999, 60), [1e-300, 1e-40, 1e-9, 1 - 1e-12]])
SPECIAL_FUNCTIONS = {
    "sinpi": (mpmath.sinpi, WIDE, 2),
    "cospi": (mpmath.cospi, WIDE, 2),
    "erfcx": (lambda x: mpmath.exp(x * x) * mpmath.erfc(x), WIDE, 6),
    "normcdf": (mpmath.ncdf, np.append(WIDE, -37), 6),
    "cyl_bessel_i0": (lambda x: mpmath.besseli(0, x), WIDE, 10),
    "cyl_bessel_i1": (lambda x: mpmath.besseli(1, x), WIDE, 10),
    "erfinv": (mpmath.erfinv, np.append(UNIT, -UNIT[::5]), 4),
    "erfcinv": (erfc_inverse, np.append(UNIT, 1 + UNIT[:60:5]), 4),
    "normcdfinv": (lambda p: -mpmath.sqrt(2) * erfc_inverse(2 * p), UNIT, 5),
}


@pytest.mark.parametrize("name", SPECIAL_FUNCTIONS)
def test_special_function(name):
    function, x, bound = SPECIAL_FUNCTIONS[name]
    with mpmath.workdps(25):
        exact = np.array([np.longdouble(str(function(mpmath.mpf(value)))) for value in x])
    assert_within(bound, name, apply([name], x)[name], exact, x)


@REALS
def test_special_functions_at_their_limits(dtype):
    inf, nan = np.inf, np.nan
    expected = {
        "x": [-inf, -1, 0, 1, 2, inf, nan],
        "sinpi": [nan, 0, 0, 0, 0, nan, nan],
        "cospi": [nan, -1, 1, -1, 1, nan, nan],
        "erfinv": [nan, -inf, 0, inf, nan, nan, nan],
        "erfcinv": [nan, nan, inf, 0, -inf, nan, nan],
        "normcdfinv": [nan, nan, -inf, inf, nan, nan, nan],
    }
    x = np.array(expected.pop("x"), dtype)
    expected |= {"erfcx": special.erfcx(x), "normcdf": special.ndtr(x)}
    expected["cyl_bessel_i0"] = np.where(np.isinf(x), inf, special.i0(x))
    expected["cyl_bessel_i1"] = np.where(np.isinf(x), x, special.i1(x))
    for name, found in apply(expected, x).items():
        np.testing.assert_allclose(found, expected[name], 1e-6, err_msg=name)


def round_fraction(exact, dtype, mode):
    if np.issubdtype(dtype, np.integer):
        value = {"rn": round, "rz": math.trunc, "ru": math.ceil, "rd": math.floor}[mode](exact)
        return min(max(value, np.iinfo(dtype).min), np.iinfo(dtype).max)
    step = Fraction(2) ** (math.frexp(exact)[1] - np.finfo(dtype).nmant - 1)
    if abs(exact) / step < 2 ** np.finfo(dtype).nmant:  # frexp rounded up to a power of two.
        step /= 2
    return float(round_fraction(exact / step, np.int64, mode) * step)


MODES = ("rn", "rz", "ru", "rd")
DIRECTED = {
    1: {"rcp": lambda x: 1 / x, "sqrt": lambda x: Fraction(math.isqrt(int(x * 4**200)), 2**200)},
    2: {"add": operator.add, "sub": operator.sub, "mul": operator.mul, "div": operator.truediv},
    3: {"fma": lambda x, y, z: x * y + z},
}


def check_directed(functions, inputs, dtype, modes=MODES):
    names = [f"{name}_{mode}" for name in functions for mode in modes]
    for name, found in apply(names, *inputs, dtype=dtype).items():
        stem, mode = name.split("_")
        exact = [functions[stem](*map(Fraction, row)) for row in np.transpose(inputs).tolist()]
        assert found.tolist() == [round_fraction(value, dtype, mode) for value in exact], name


@REALS
@pytest.mark.parametrize("count", DIRECTED)
def test_directed_arithmetic(count, dtype):
    inputs = np.random.default_rng(0).normal(0, 9, (count, 50)).astype(dtype)
    check_directed(DIRECTED[count], abs(inputs) if count == 1 else inputs, dtype)


@pytest.mark.parametrize(
    "machine", [Machine("aarch64"), Machine("riscv64")], indirect=True, ids=str
)
def test_directed_arithmetic_in_emulation(machine):
    check_directed(DIRECTED[2], np.random.default_rng(0).normal(0, 9, (2, 20)), np.float64)


C_TYPES = {"int": "i4", "uint": "u4", "ll": "i8", "ull": "u8", "float": "f4", "double": "f8"}
CONVERSIONS = [
    (source, target)
    for source in C_TYPES
    for target in C_TYPES
    if hasattr(libdevice, f"{source}2{target}_rn")
]


@pytest.mark.parametrize(("source", "target"), CONVERSIONS)
def test_directed_conversion(source, target):
    random, dtype = np.random.default_rng(0), np.dtype(C_TYPES[source])
    if dtype.kind == "f":
        x = np.append(random.normal(0, 1000, 30), [0.5, 1.5, -2.5, 1e30, -1e30]).astype(dtype)
    else:
        x = np.append(np.frombuffer(random.bytes(240), dtype), np.array([0, 7], dtype))
    name = f"{source}2{target}"
    modes = [mode for mode in MODES if hasattr(libdevice, f"{name}_{mode}")]
    check_directed({name: lambda value: value}, [x], np.dtype(C_TYPES[target]), modes)


def low_24(x, signed):
    return (x + 2**23) % 2**24 - 2**23 if signed else x % 2**24


def permute(x, y, selector, bits, signed):
    source = (x % 2**32 + (y % 2**32 << 32)).to_bytes(8, "little")
    return int.from_bytes(bytes(source[selector >> 4 * i & 7] for i in range(4)), "little")


# Each takes Python integers, then their type's width and whether it is signed.
INTEGER_FUNCTIONS = {
    "clz": ("i4 i8", lambda x, bits, _: bits - (x % 2**bits).bit_length()),
    "popc": ("i4 i8", lambda x, bits, _: (x % 2**bits).bit_count()),
    "ffs": ("i4 i8", lambda x, bits, _: (x & -x).bit_length()),
    "brev": ("i4 i8", lambda x, bits, _: int(f"{x % 2**bits:0{bits}b}"[::-1], 2)),
    "abs": ("i4 i8", lambda x, bits, _: abs(x)),
    "mulhi": ("i4 u4 i8 u8", lambda x, y, bits, _: x * y >> bits),
    "mul24": ("i4 u4", lambda x, y, bits, signed: low_24(x, signed) * low_24(y, signed)),
    "hadd": ("i4 u4", lambda x, y, bits, _: (x + y) >> 1),
    "rhadd": ("i4 u4", lambda x, y, bits, _: (x + y + 1) >> 1),
    "sad": ("u4", lambda x, y, z, bits, _: abs(x - y) + z),
    "byte_perm": ("i4", permute),
}


@pytest.mark.parametrize("dtype", ["i4", "u4", "i8", "u8"])
def test_integer_functions(dtype):
    info = np.iinfo(dtype)
    inputs = np.random.default_rng(0).integers(info.min, info.max, (3, 40), dtype)
    inputs[:, :4] = [0, 1024, info.min, info.max]
    for count in (1, 2, 3):
        functions = {
            name: function
            for name, (types, function) in INTEGER_FUNCTIONS.items()
            if dtype in types and function.__code__.co_argcount == count + 2
        }
        rows = inputs[:count].T.tolist()
        for name, found in apply(functions, *inputs[:count]).items() if functions else ():
            exact = [functions[name](*row, info.bits, info.min < 0) % 2**info.bits for row in rows]
            assert found.view(f"u{info.bits // 8}").tolist() == exact, name


REINTERPRETATIONS = {
    "float_as_int": ("f4", "i4"),
    "float_as_uint": ("f4", "u4"),
    "int_as_float": ("i4", "f4"),
    "uint_as_float": ("u4", "f4"),
    "double_as_longlong": ("f8", "i8"),
    "longlong_as_double": ("i8", "f8"),
}
HALVES = ("double2loint", "double2hiint", "hiloint2double")


def test_reinterpretation():
    x = np.random.default_rng(0).normal(0, 9, 16)
    for name, (source, target) in REINTERPRETATIONS.items():
        assert apply([name], x.view(source), dtype=target)[name].tobytes() == x.tobytes(), name
    low, high = apply(HALVES[:2], x, dtype=np.int32).values()
    assert np.stack([low, high], 1).tobytes() == x.tobytes()
    np.testing.assert_array_equal(apply(HALVES[2:], high, low, dtype=float)[HALVES[2]], x)


def test_no_function_is_left_out():
    tables = [*REAL_FUNCTIONS.values(), *ONLY_FOR.values(), SPECIAL_FUNCTIONS, INTEGER_FUNCTIONS]
    tested = set().union(*tables, MIXED_FUNCTIONS, REINTERPRETATIONS, HALVES)
    stems = set().union(*DIRECTED.values(), (f"{a}2{b}" for a, b in CONVERSIONS))
    tested |= {f"{stem}_{mode}" for stem in stems for mode in MODES}
    assert {name for name, _ in inspect.getmembers(libdevice, inspect.isfunction)} <= tested


@triton.jit
def both_modules_kernel(x_ptr):
    x = tl.load(x_ptr)
    tl.store(x_ptr, libdevice.tanh(x) + tl.extra.cuda.libdevice.log1p(x))


@pytest.mark.oldest_triton
def test_the_cuda_module_and_scalars():
    x = np.array([0.5], np.float32)
    both_modules_kernel[(1,)](x)
    np.testing.assert_allclose(x, np.tanh(0.5) + np.log1p(0.5), 1e-6)


@triton.jit
def unknown_symbol_kernel(x_ptr):
    tl.store(x_ptr, _unknown(tl.load(x_ptr)))


@tl.core.extern
def _unknown(x, _semantic=None):
    signatures = {(tl.float32,): ("__nv_hypotf", tl.float32)}
    return tl.core.extern_elementwise("", "", [x], signatures, is_pure=True, _semantic=_semantic)


def test_a_wrong_signature_is_refused_with_its_line():
    with pytest.raises(Exception, match=r"test_libdevice.py:\d+.*`__nv_hypotf` is not available"):
        unknown_symbol_kernel[(1,)](np.zeros(1, np.float32))
