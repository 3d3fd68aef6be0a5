"""The part of `triton.language` that generated kernels use, on NumPy.

It refuses a kernel whose result Triton leaves open, or whose floats are not small integers. So an
accepted kernel has exactly one right answer, in any order of summation.
"""

import operator

import numpy as np
from ml_dtypes import bfloat16

int1 = np.bool_
int8, int16, int32, int64 = np.int8, np.int16, np.int32, np.int64
uint8, uint32 = np.uint8, np.uint32
float16, float32, float64 = np.float16, np.float32, np.float64


class Ambiguous(Exception):
    pass


def _require_exact(magnitudes, dtype):
    if np.dtype(dtype).kind == "f" and not np.all(magnitudes < 2.0 ** np.finfo(dtype).nmant):
        raise Ambiguous("a float is rounded")


def _data(x):
    return x.data if isinstance(x, Tensor) else x


def _remainder(a, b):
    if np.any(b == 0) or np.any((b == -1) & (a != 0) & (a == -a)):
        raise Ambiguous("a division overflows")
    return np.fmod(a, b)


def _quotient(a, b):
    return (a - _remainder(a, b)) // b


class Tensor:
    def __init__(self, data):
        self.data = np.asarray(data)
        _require_exact(np.abs(self.data), self.data.dtype)

    def to(self, dtype):
        if self.data.dtype.kind == "f" and np.any(self.data.astype(dtype) != self.data):
            raise Ambiguous("a float is out of its new type's range")
        return Tensor(self.data.astype(dtype))

    def __getitem__(self, index):
        return Tensor(self.data[index])

    def __bool__(self):
        return bool(self.data)

    def __index__(self):
        return int(self.data)


def _method(function):
    return lambda *operands: Tensor(function(*map(_data, operands)))


for _name in "add sub mul and or xor lshift rshift lt le gt ge eq ne neg invert".split():  # noqa: SIM905
    setattr(Tensor, f"__{_name}__", _method(getattr(operator, f"__{_name}__")))
Tensor.__floordiv__ = _method(_quotient)
Tensor.__mod__ = _method(_remainder)


class Pointer:
    """Offsets into `memory`, of which the running program may touch only `allowed`."""

    def __init__(self, memory, allowed, offsets):
        self.memory, self.allowed, self.offsets = memory, allowed, np.asarray(offsets, np.int64)

    def __add__(self, step):
        return Pointer(self.memory, self.allowed, self.offsets + _data(step))

    def select(self, mask):
        """Returns the mask at full shape, and the offsets that it lets through."""
        mask = np.broadcast_to(_data(mask), self.offsets.shape)
        offsets = self.offsets[mask]
        if np.any((offsets < self.allowed.start) | (offsets >= self.allowed.stop)):
            raise Ambiguous("an access is out of bounds")
        return mask, offsets


def load(pointer, mask=True, other=0):
    mask, offsets = pointer.select(mask)
    result = np.array(np.broadcast_to(_data(other), mask.shape), pointer.memory.dtype)
    result[mask] = pointer.memory[offsets]
    return Tensor(result)


def store(pointer, value, mask=True):
    mask, offsets = pointer.select(mask)
    values = np.broadcast_to(value.data, mask.shape)[mask]
    pointer.memory[offsets] = values
    if np.any(pointer.memory[offsets] != values):
        raise Ambiguous("two lanes store to one address")


def atomic_add(pointer, value, mask=True):
    mask, offsets = pointer.select(mask)
    values = np.broadcast_to(value.data, mask.shape)[mask]
    bound = np.abs(pointer.memory[offsets]).max(initial=0) + np.abs(values).sum(dtype=float)
    _require_exact(bound, values.dtype)
    np.add.at(pointer.memory, offsets, values)


def where(condition, a, b):
    if isinstance(a, Pointer):
        return Pointer(a.memory, a.allowed, np.where(condition.data, a.offsets, b.offsets))
    return Tensor(np.where(condition.data, _data(a), _data(b)))


def cast(x, dtype):
    return Tensor(_data(x)).to(dtype)


def arange(start, end):
    return Tensor(np.arange(start, end, dtype=np.int32))


def _summable(x, axis):
    _require_exact(np.abs(x.data).sum(axis, dtype=float), x.data.dtype)
    return x.data


def sum(x, axis):
    return Tensor(_summable(x, axis).sum(axis, dtype=x.data.dtype))


def cumsum(x, axis, reverse=False):
    turn = (lambda data: np.flip(data, axis)) if reverse else (lambda data: data)
    return Tensor(turn(turn(_summable(x, axis)).cumsum(axis, dtype=x.data.dtype)))


def associative_scan(x, axis, combine, reverse=False):
    """Folds in order, so `combine` need not commute."""
    slices = list(np.moveaxis(x.data, axis, 0))[:: -1 if reverse else 1]
    for i in range(1, len(slices)):
        slices[i] = combine(Tensor(slices[i - 1]), Tensor(slices[i])).data
    return Tensor(np.stack(slices[:: -1 if reverse else 1], axis))


def dot(a, b, accumulator=None):
    dtype = {int8: int32, float16: float32, bfloat16: float32}.get(a.data.dtype.type, a.data.dtype)
    a, b = a.data.astype(dtype), b.data.astype(dtype)
    start = 0 if accumulator is None else accumulator.data
    _require_exact(np.abs(a) @ np.abs(b) + np.abs(start), dtype)
    return Tensor(a @ b + start)


def split(x):
    return x[..., 0], x[..., 1]


full, reshape, permute = _method(np.full), _method(np.reshape), _method(np.transpose)
broadcast_to, flip = _method(np.broadcast_to), _method(np.flip)
minimum, maximum, abs = _method(np.minimum), _method(np.maximum), _method(np.abs)
min, max, xor_sum = _method(np.min), _method(np.max), _method(np.bitwise_xor.reduce)
argmin, argmax = _method(np.argmin), _method(np.argmax)
gather = _method(np.take_along_axis)
join = _method(lambda a, b: np.stack([a, b], -1))
