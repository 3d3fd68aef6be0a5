"""Random values, made on demand from their use back to their loads, and then reused."""

import math

from .addresses import Addresses
from .draft import FLOATS, INTEGERS, LARGEST_BLOCK


class Values(Addresses):
    """Each producer returns an expression, or None if it cannot make the type and shape."""

    def value(self, dtype, shape, depth=3):
        if (known := self.find(dtype, shape)) and self.chance(0.4 if depth > 0 else 0.8):
            return self.pick(known).name
        producers = [self.load] * 6 + [self.generated]
        if depth > 0:
            producers += [self.arithmetic] * 6 + [self.reduction, self.dot, self.permutation] * 2
            producers += [self.cast, self.choice, self.scan, self.broadcast, self.rearrangement] * 2
        while not (expression := self.pick(producers)(dtype, shape, depth - 1)):
            pass
        return self.define(expression, dtype, shape).name

    def load(self, dtype, shape, depth):
        if dtype not in self.types:
            return self.cast(dtype, shape, 0)
        pointer = self.pointer(dtype, shape).name
        if not (mask := self.mask(shape)):
            return f"tl.load({pointer})"
        other = self.value(dtype, shape, 0) if self.chance(0.1) else self.pick((0, 0, 1, 3))
        return f"tl.load({pointer}, mask={mask}, other={other})"

    def generated(self, dtype, shape, depth):
        if dtype == "int1":
            return None
        if len(shape) == 1 and self.chance(0.5):
            return f"{self.iota(shape, 0)}.to(tl.{dtype})"
        return f"tl.full({shape}, {self.random.randint(0, 3)}, tl.{dtype})"

    def cast(self, dtype, shape, depth):
        source = self.pick(self.types)
        x = self.value(source, shape, depth)
        if dtype == "int1":
            y = self.value(source, self.narrower(shape), depth)
            return f"{x} {self.pick(('<', '<=', '==', '!=', '>'))} {y}"
        if source in INTEGERS and dtype in FLOATS:
            x = f"({x} % 7)"
        elif source in FLOATS and dtype in INTEGERS:
            x += ".to(tl.int32)"
        return f"{x}.to(tl.{dtype})"

    def arithmetic(self, dtype, shape, depth):
        forms = ["{} & {}", "{} | {}", "{} ^ {}", "~{} & {}"]
        if dtype != "int1":
            common = ["{} + {}", "{} + {}", "{} - {}", "{} * {}", "{} * 2 + {}", "tl.abs({}) - {}"]
            common += ["tl.maximum({}, {})", "tl.minimum({}, {})"]
            forms += ["{} // ({} | 1)", "{} % ({} | 1)", "({} << 2) + {}", "({} >> 1) + {}"]
            forms = common if dtype in FLOATS else common + forms
        operands = [self.value(dtype, shape, depth), self.value(dtype, self.narrower(shape), depth)]
        self.random.shuffle(operands)
        return self.pick(forms).format(*operands)

    def choice(self, dtype, shape, depth):
        condition = (self.chance(0.5) and self.mask(shape)) or self.value("int1", shape, depth)
        a, b = self.value(dtype, shape, depth), self.value(dtype, self.narrower(shape), depth)
        return f"tl.where({condition}, {a}, {b})"

    def reduction(self, dtype, shape, depth):
        axis = self.random.randint(0, len(shape))
        source = (*shape[:axis], self.pick(self.extents), *shape[axis:])
        if dtype == "int1" or len(source) > 3 or math.prod(source) > LARGEST_BLOCK:
            return None
        names = ["sum", "sum", "sum", "max", "min", "argmax", "argmin"]
        name = self.pick([*names, "xor_sum"] if dtype in INTEGERS else names)
        return f"tl.{name}({self.value(dtype, source, depth + 1)}, {axis}).to(tl.{dtype})"

    def scan(self, dtype, shape, depth):
        if dtype == "int1" or not shape:
            return None
        x, axis = self.value(dtype, shape, depth), self.random.randrange(len(shape))
        reverse = self.chance(0.3)
        if self.chance(0.6):
            return f"tl.cumsum({x}, {axis}, reverse={reverse}).to(tl.{dtype})"
        return f"tl.associative_scan({x}, {axis}, last_nonzero, reverse={reverse})"

    def dot(self, dtype, shape, depth, accumulator=None):
        sources = {"float32": ("float32", "float32", "float16"), "int32": ("int8",)}.get(dtype)
        if not sources or len(shape) < 2:
            return None
        source, inner = self.pick(sources), self.pick(self.extents)
        left, right = (*shape[:-1], inner), (*shape[:-2], inner, shape[-1])
        if max(math.prod(left), math.prod(right)) > LARGEST_BLOCK:
            return None
        operands = [self.value(source, left, depth), self.value(source, right, depth)]
        if source == "float32" and self.chance(0.3):
            operands = [f"{operand}.to(tl.bfloat16)" for operand in operands]
        if dtype == "float32" and (accumulator or self.chance(0.4)):
            operands.append(accumulator or self.value(dtype, shape, depth))
        return f"tl.dot({', '.join(operands)})"

    def broadcast(self, dtype, shape, depth):
        if not shape:
            return None
        axis = self.random.randrange(len(shape))
        x = self.value(dtype, shape[:axis] + shape[axis + 1 :], depth + 1)
        index = ", ".join("None" if other == axis else ":" for other in range(len(shape)))
        return f"tl.broadcast_to({x}[{index}], {shape})"

    def permutation(self, dtype, shape, depth):
        if len(shape) < 2:
            return None
        order = (1, 0) if len(shape) == 2 else tuple(self.random.sample(range(3), 3))
        source = tuple(shape[order.index(axis)] for axis in range(len(shape)))
        return f"tl.permute({self.value(dtype, source, depth + 1)}, {order})"

    def rearrangement(self, dtype, shape, depth):
        if not shape or dtype == "int1":
            return None
        size, axis = math.prod(shape), self.random.randrange(len(shape))
        kind = self.pick(("reshape", "reshape", "join", "split", "flip", "gather"))
        if kind == "reshape":
            rows = 1 << self.random.randrange(size.bit_length())
            source = self.pick(((size,), (rows, size // rows)))
            return f"tl.reshape({self.value(dtype, source, depth)}, {shape})"
        if kind == "join" and shape[-1] > 1:
            a, b = (self.value(dtype, (*shape[:-1], shape[-1] // 2), depth) for _ in range(2))
            return f"tl.reshape(tl.join({a}, {b}), {shape})"
        if kind == "split" and len(shape) < 3 and size < LARGEST_BLOCK:
            return f"tl.split({self.value(dtype, (*shape, 2), depth)})[{self.pick((0, 1))}]"
        if kind == "flip" and 1 < shape[axis] <= 8:
            return f"tl.flip({self.value(dtype, shape, depth)}, {axis})"
        if kind == "gather":
            x, index = self.value(dtype, shape, depth), self.value("int32", shape, depth)
            return f"tl.gather({x}, {index} & {shape[axis] - 1}, {axis})"
        return None
