"""PTX's arithmetic, on the bits of 32 lanes."""

import re

import ml_dtypes
import numpy as np

LANES = np.arange(32)
TYPES = {
    **{f"{letter}{bits}": np.dtype(f"uint{bits}") for letter in "bu" for bits in (8, 16, 32, 64)},
    **{f"s{bits}": np.dtype(f"int{bits}") for bits in (8, 16, 32, 64)},
    **{f"f{bits}": np.dtype(f"float{bits}") for bits in (16, 32, 64)},
    "tf32": np.dtype(np.float32),
    "bf16": np.dtype(ml_dtypes.bfloat16),
    "e4m3": np.dtype(ml_dtypes.float8_e4m3fn),
    "e5m2": np.dtype(ml_dtypes.float8_e5m2),
    "pred": np.dtype(np.uint8),
}
ROUNDINGS = {"rni": np.rint, "rzi": np.trunc, "rmi": np.floor, "rpi": np.ceil}
COMPARISONS = {
    "eq": np.equal,
    "ne": lambda a, b: (a < b) | (a > b),
    "lt": np.less,
    "le": np.less_equal,
    "gt": np.greater,
    "ge": np.greater_equal,
    "nan": lambda a, b: (a != a) | (b != b),
    "num": lambda a, b: (a == a) & (b == b),
}
FUNCTIONS = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "neg": np.negative,
    "abs": np.abs,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
    "not": np.invert,
    "min": np.fmin,
    "max": np.fmax,
    "rem": np.fmod,
    "ex2": np.exp2,
    "lg2": np.log2,
    "sqrt": np.sqrt,
    "rcp": np.reciprocal,
    "tanh": np.tanh,
    "sin": np.sin,
    "cos": np.cos,
    "rsqrt": lambda a: 1 / np.sqrt(a),
    "fma": lambda a, b, c: a * b + c,
    "mad": lambda a, b, c: a * b + c,
    "div": lambda a, b: a / b if a.dtype.kind == "f" else (a - np.fmod(a, b)) // b,
    "copysign": lambda a, b: np.copysign(b, a),
}


def from_bits(bits, name):
    return bits.astype(f"u{TYPES[name].itemsize}").view(TYPES[name])


def to_bits(values, name):
    narrow = np.asarray(values).astype(TYPES[name]).view(f"u{TYPES[name].itemsize}")
    return narrow.astype(np.uint64) & np.uint64(1 if name == "pred" else 2**64 - 1)


def _widen(bits, name):
    values = from_bits(bits, name)
    return values if values.dtype.kind in "iu" else values.astype(np.float64)


def _permute(a, b, selector):
    pool = to_bits(a, "b32") | to_bits(b, "b32") << np.uint64(32)
    result = np.zeros(32, np.uint64)
    for place in range(4):
        choice = selector >> np.uint64(4 * place)
        byte = pool >> (choice & 7) * 8 & 255
        result |= np.where(choice & 8, (byte >> 7) * 255, byte) << np.uint64(8 * place)
    return result


def _on_bits(name, parts, kind, operands):
    size = 8 * TYPES[kind].itemsize
    a = from_bits(operands[0], kind)
    if name == "shl":
        return np.where(operands[1] & 255 >= size, 0, a << (operands[1] % size).astype(a.dtype))
    if name == "shr":
        shifted = a >> np.minimum(operands[1] & 255, size - 1).astype(a.dtype)
        return np.where(operands[1] & 255 >= size, shifted >> 1, shifted)
    if name == "bfe":
        start, length = (each.astype(a.dtype) for each in operands[1:])
        return a << size - start - length >> size - length
    if name == "bfi":
        field = ((np.uint64(1) << operands[3]) - 1) << operands[2]
        return operands[1] & ~field | operands[0] << operands[2] & field
    pair = to_bits(operands[1], kind) << np.uint64(32) | to_bits(a, kind)
    return pair << (operands[2] & 31) >> 32 if "l" in parts else pair >> (operands[2] & 31)


def compute(parts, *operands):
    name = parts[0]
    kinds = [each for each in parts[1:] if each.removesuffix("x2") in TYPES]
    kind = kinds[-1]
    if kinds[0].endswith("x2"):
        halves = [re.sub("x2$", "", each) for each in parts]
        first, *_, last = (np.uint64(8 * TYPES[x.removesuffix("x2")].itemsize) for x in kinds * 2)
        low, high = (
            (operands, [x >> last for x in operands])
            if kind.endswith("x2")
            else ([operands[1]], [operands[0]])
        )
        return compute(halves, *low) | compute(halves, *high) << first
    if name in ("mov", "cvta"):
        return to_bits(operands[0], f"b{8 * TYPES[kind].itemsize}" if kind != "pred" else kind)
    if name == "selp":
        return np.where(operands[2] & 1, operands[0], operands[1])
    if name == "prmt":
        return _permute(*operands)
    if name in ("shl", "shr", "bfe", "bfi", "shf"):
        return to_bits(_on_bits(name, parts, kind, operands), kind)
    values = [_widen(each, kind) for each in operands]
    if name == "cvt":
        [value] = values
        value = next((ROUNDINGS[each](value) for each in parts if each in ROUNDINGS), value)
        value = np.clip(np.nan_to_num(value), 0, 1) if "sat" in parts else value
        if "satfinite" in parts:
            largest = float(ml_dtypes.finfo(TYPES[kinds[0]]).max)
            value = np.clip(value, -largest, largest)
        is_signed = kinds[0][0] == "s"
        return to_bits(value.astype(TYPES[kinds[0]]), "s64" if is_signed else kinds[0])
    if name == "setp":
        holds = COMPARISONS[parts[1].removesuffix("u")](*values)
        return holds | COMPARISONS["nan"](*values) if parts[1].endswith("u") else holds
    if "wide" in parts or "hi" in parts:
        size = int(kind[1:])
        product = values[0].astype(object) * values[1].astype(object)
        product = (product >> size if "hi" in parts else product) % 2**64
        total = product.astype(np.uint64) + sum(operands[2:], np.uint64(0))
        return to_bits(total, f"b{size if 'hi' in parts else 2 * size}")
    function = {"min": np.minimum, "max": np.maximum}[name] if "NaN" in parts else FUNCTIONS[name]
    exact = function(*values)
    if "rm" in parts:
        near = exact.astype(TYPES[kind])
        exact = np.where(near > exact, np.nextafter(near, near.dtype.type(-np.inf)), near)
    return to_bits(exact, kind)
