"""A kernel while it is written: its lines, its variables in scope, and its random choices."""

import math
import random
from contextlib import contextmanager
from dataclasses import dataclass

# The elements of each array that one program owns. The arguments point near the slab's middle.
SLAB = 1 << 15
LARGEST_BLOCK = 2048

INTEGERS = ("int8", "uint8", "int16", "int32", "int32", "uint32", "int64")
FLOATS = ("float16", "float32", "float32", "float32", "float64")
# Scalar arguments, whose values the compiler cannot see.
COUNTS, STRIDES = ("n0", "n1", "n2"), ("one", "s0", "s1")


@dataclass(frozen=True)
class Variable:
    name: str
    dtype: str
    shape: tuple
    is_pointer: bool = False


class Draft:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.pick = self.random.choice
        # Few extents and types, so that values fit together.
        self.extents = [self.pick((1, 2, 4, 8, 16, 16, 32, 32, 64, 128, 512)) for _ in range(2)]
        # How often an address or a mask is unusual. Fast paths need several usual ones together.
        self.wildness = self.pick((0.1, 0.3, 1))
        self.types = sorted({self.pick(INTEGERS), self.pick(FLOATS), self.pick(INTEGERS + FLOATS)})
        self.scalars = {
            name: self.random.randint(0, extent + 2)
            for name, extent in zip(COUNTS, (*self.extents, max(self.extents)), strict=True)
        }
        self.scalars |= {"one": 1, "s0": self.pick((1, 1, -1, 2)), "s1": self.pick((0, 1, -3))}
        self.scalars |= {"trips": self.pick((0, 1, 2, 3, 3, 4)), "huge": 2**31 - 1}
        self.lines, self.scope, self.counters, self.ramps = [], [], [], []
        self.indent, self.names, self.stored = 1, 0, 0

    def chance(self, probability):
        return self.random.random() < probability

    def usually(self, usual, others):
        return self.pick(others) if self.chance(self.wildness / 2) else usual

    def emit(self, line):
        self.lines.append("    " * self.indent + line + "\n")

    def define(self, expression, dtype, shape, is_pointer=False):
        self.names += 1
        variable = Variable(f"{'p' if is_pointer else 'v'}{self.names}", dtype, shape, is_pointer)
        self.emit(f"{variable.name} = {expression}")
        self.scope.append(variable)
        return variable

    @contextmanager
    def block(self, header):
        self.emit(header)
        self.indent += 1
        scope, counters = list(self.scope), list(self.counters)
        yield
        self.scope, self.counters = scope, counters
        self.indent -= 1

    def shape(self):
        rank = self.pick((0, 1, 1, 1, 2, 2, 2, 2, 3))
        shape = tuple(self.pick(self.extents) for _ in range(rank))
        return shape if math.prod(shape) <= LARGEST_BLOCK else self.shape()

    def find(self, dtype, shape, is_pointer=False):
        wanted = (dtype, shape, is_pointer)
        return [v for v in self.scope if (v.dtype, v.shape, v.is_pointer) == wanted]
