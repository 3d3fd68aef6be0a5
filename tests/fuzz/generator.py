"""Writes a random kernel, aimed at what a fusing compiler can get wrong.

Values are made on demand, from the store that needs them back to their loads, and are then reused.
Loads and stores cluster around one origin, so they often overlap.
"""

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

PRELUDE = """\
@jit
def last_nonzero(a, b):
    return tl.where(b != 0, b, a)


@jit
def kernel({parameters}):
"""


@dataclass(frozen=True)
class Variable:
    name: str
    dtype: str
    shape: tuple
    is_pointer: bool = False


class Generator:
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

    def source(self):
        # `a` and `b` are views of one array, and `out` is another.
        arrays = [f"{view}_{dtype}" for dtype in self.types for view in ("a", "b", "out")]
        for array in arrays:
            self.emit(f"{array} += tl.program_id(0) * {SLAB}")
        for _ in range(self.random.randint(1, 5)):
            self.statement()
            if self.chance(0.05):
                with self.block(f"if {self.condition()}:"):
                    self.emit("return")
        for variable in list(self.scope):
            if variable.dtype in self.types and not variable.is_pointer and self.chance(0.2):
                self.publish(variable)
        return PRELUDE.format(parameters=", ".join([*arrays, *self.scalars])) + "".join(self.lines)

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

    # Addresses and masks.

    def iota(self, shape, axis, start=None):
        index = ", ".join(":" if other == axis else "None" for other in range(len(shape)))
        return (start or f"tl.arange(0, {shape[axis]})") + (f"[{index}]" if len(shape) > 1 else "")

    def ramp(self, shape, axis):
        """An iota, or offsets that began as one and that a loop advances."""
        known = [
            ramp.name for ramp in self.ramps if ramp in self.scope and ramp.shape[0] == shape[axis]
        ]
        return self.iota(shape, axis, self.pick([None, *known, *known]))

    def shift(self):
        return self.pick((0, 0, 0, 1, -1, 3, -5, 16, *self.counters, *self.counters, "s0"))

    def index(self, shape, axis, distinct):
        iota, extent = self.ramp(shape, axis), shape[axis]
        if not distinct and axis < len(shape) - 1 and self.chance(0.2):
            # Rows that lie anywhere, as in an embedding table.
            return f"({self.iota(shape, axis, self.value('int32', (extent,), 0))} & 7)"
        forms = [
            f"({iota} + {self.shift()})",
            f"(({iota} + n0) % {extent})",
            f"({iota} ^ {self.random.randrange(extent)})",
            f"({iota} + huge + huge)",
            f"({iota} + 120).to(tl.int8).to(tl.int32)",
            f"({iota} + 250).to(tl.uint8).to(tl.int32)",
        ]
        if not distinct:
            forms += [
                f"(({iota} + {self.shift()}) % ({self.pick(COUNTS)} + 1))",
                f"({iota} % ({self.pick(COUNTS)} + 1))",
                f"({iota} // {self.pick((2, 8))})",
                f"tl.minimum({iota}, {self.pick(COUNTS)})",
                f"tl.maximum({iota} - n2, 0)",
                f"tl.where({iota} < {self.pick(COUNTS)}, {iota}, 0)",
            ]
        return self.usually(iota, forms)

    def pointer(self, dtype, shape, distinct=False):
        if (known := self.find(dtype, shape, True)) and self.chance(0.5):
            return self.pick(known)
        axes = list(range(len(shape)))[::-1]
        if self.chance(0.2):
            self.random.shuffle(axes)
        terms, pitch = [], 1
        for axis in axes:
            strides = [-pitch, f"(one * {pitch})", f"(s0 * {pitch})"]
            stride = self.usually(pitch, strides if distinct else [*strides, 0, "s1"])
            index = self.index(shape, axis, distinct)
            if self.chance(0.1):
                index += ".to(tl.int64)"
            terms.append(index if stride == 1 else f"{index} * {stride}")
            pitch = pitch * shape[axis] + self.pick((0, 0, 3))
        if len(shape) == 1 and self.chance(0.05):
            terms = [f"({self.iota(shape, 0)} + 100).to(tl.int8)"]
        if not distinct and self.chance(self.wildness / 8):
            terms.append(f"({self.value('int32', self.narrower(shape), 1)} & 31)")
        offsets = " + ".join(reversed(terms)) or "0"
        if self.chance(0.5):
            offsets = f"({offsets})"
        address = f"{self.pick('aab')}_{dtype} + {self.shift()} + {offsets}"
        if self.chance(0.08):
            condition = self.mask(shape) or "n0 > n1"
            address = f"tl.where({condition}, {address}, b_{dtype} + {offsets})"
        return self.define(address, dtype, shape, True)

    def mask(self, shape):
        """Empty for no mask."""
        parts = []
        for axis in range(len(shape)):
            iota = self.ramp(shape, axis)
            own = COUNTS[(*self.extents, shape[axis]).index(shape[axis])]
            count = self.usually(own, COUNTS)
            forms = [
                f"{iota} + {self.shift()} < {count}",
                f"{iota} <= {count} - {self.shift()}",
                f"{count} > {iota} * 2",
                f"{iota} >= {count}",
                f"{iota} % 3 != 1",
                f"{iota} + (huge - 5) < {count}",
                f"{iota} + (huge - 5) > {count}",
                f"({iota} - 2).to(tl.uint32) < {count}.to(tl.uint32)",
                f"{iota} <= {self.iota(shape, 0)}",
            ]
            if self.chance(0.7):
                parts.append(self.usually(f"{iota} < {count}", forms))
        if self.chance(self.wildness / 8):
            parts.append(self.value("int1", self.narrower(shape), 1))
        return self.usually(" & ", (" & ", " | ")).join(f"({part})" for part in parts)

    def narrower(self, shape):
        """A shape that broadcasts to this one."""
        return self.pick((shape, shape, (), tuple(self.pick((1, extent)) for extent in shape)))

    # Values. Each producer returns an expression, or None if it cannot make the type and shape.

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

    # Statements.

    def statement(self):
        kinds = [self.store] * 4 + [self.masked_update, self.stale_load, self.result]
        if self.indent < 3:
            kinds += [self.loop, self.loop, self.loop, self.branch]
        self.pick(kinds)(self.pick(self.types), self.shape())

    def publish(self, variable):
        """Stores a value where nothing else will."""
        shape = variable.shape
        terms = [f"{self.iota(shape, i)} * {math.prod(shape[i + 1 :])}" for i in range(len(shape))]
        address = " + ".join([f"out_{variable.dtype}", str(self.stored), *terms])
        mask = self.mask(shape) if self.chance(0.4) else ""
        self.emit(f"tl.store({address}, {variable.name}{mask and f', mask={mask}'})")
        self.stored += math.prod(shape)

    def result(self, dtype, shape):
        self.publish(Variable(self.value(dtype, shape, 4), dtype, shape))

    def store(self, dtype, shape):
        value = self.value(dtype, self.narrower(shape) if self.chance(0.2) else shape)
        atomic = dtype in ("int32", "int64", "float32") and self.chance(0.1)
        pointer, mask = self.pointer(dtype, shape, distinct=not atomic).name, self.mask(shape)
        function = "atomic_add" if atomic else "store"
        self.emit(f"tl.{function}({pointer}, {value}{mask and f', mask={mask}'})")

    def masked_update(self, dtype, shape):
        """The usual elementwise kernel: one mask, and no `other` unless it scans."""
        source = self.pointer(dtype, shape, distinct=self.chance(0.5)).name
        target = source if self.chance(0.4) else self.pointer(dtype, shape, distinct=True).name
        mask = self.mask(shape) or "n0 > 1"
        value = f"tl.load({source}, mask={mask})"
        if shape and self.chance(0.3):
            value = f"tl.cumsum({value[:-1]}, other=1), {len(shape) - 1}).to(tl.{dtype})"
        other = self.value(dtype, self.narrower(shape), 1)
        self.emit(f"tl.store({target}, {value} + {other}, mask={mask})")

    def stale_load(self, dtype, shape):
        """A value that is loaded before other statements and used after them."""
        loaded = self.define(self.load(dtype, shape, 0), dtype, shape)
        self.pick((self.store, self.store, self.loop, self.branch))(dtype, shape)
        self.publish(loaded)

    def carried(self, dtype, shape):
        """New variables for a loop or a branch to assign to."""
        count = self.random.randint(1, 3)
        # Triton's front end does not carry `a = b` round a loop if both start as one value.
        starts = [f"{self.value(dtype, shape, 1)} + 0" for _ in range(count)]
        values = [self.define(start, dtype, shape) for start in starts]
        for _ in range(self.pick((0, 1, 1, 2))):
            start = self.pointer(dtype, shape, distinct=self.chance(0.5)).name
            values.append(self.define(f"{start} + 0", dtype, shape, True))
        return values

    def successor(self, variable, siblings):
        name, dtype, shape = variable.name, variable.dtype, variable.shape
        alike = [other.name for other in siblings if other.is_pointer == variable.is_pointer]
        if variable.is_pointer:
            if self.chance(0.1):
                return self.pointer(dtype, shape).name
            name = self.pick(alike) if self.chance(0.3) else name
            steps = [1, -2, "s0", "n0", *shape, *self.counters]
            if shape and self.chance(0.2):
                steps = [self.iota(shape, len(shape) - 1)]
            return f"{name} + {self.pick(steps)}"
        kind = self.pick(("add", "add", "swap", "swap", "transpose", "dot", "dot", "any"))
        if kind == "swap":
            return self.pick(alike)
        if kind == "transpose" and len(shape) == 2 and shape[0] == shape[1]:
            return f"tl.permute({name}, (1, 0)) + {self.value(dtype, shape, 0)}"
        if kind == "dot" and (product := self.dot(dtype, shape, 0, accumulator=name)):
            return product
        term = self.value(dtype, shape, 2)
        return term if kind == "any" else f"{name} + {term}"

    def body(self, variables):
        if self.chance(0.4):
            self.statement()
        if len(variables) > 1 and self.chance(0.5):
            successors = [self.successor(variable, variables) for variable in variables]
            self.emit(f"{', '.join(v.name for v in variables)} = {', '.join(successors)}")
        else:
            for variable in variables:
                self.emit(f"{variable.name} = {self.successor(variable, variables)}")
        if self.indent < 4 and self.chance(0.15):
            with self.block(f"if {self.condition()}:"):
                self.body(variables[-1:])
        if self.chance(0.3):
            self.store(variables[0].dtype, variables[0].shape)

    def condition(self):
        counted = [f"{counter} % 2 == 0" for counter in self.counters]
        return self.pick(["n0 > n1", "n1 <= n2", *counted, *counted, self.value("int1", (), 1)])

    def observe(self, variables):
        for variable in variables:
            if variable.is_pointer and self.chance(0.5):
                self.publish(Variable(f"tl.load({variable.name})", variable.dtype, variable.shape))
            elif not variable.is_pointer and self.chance(0.8):
                self.publish(variable)

    def loop(self, dtype, shape):
        variables = self.carried(dtype, shape)
        self.names += 1
        counter = f"i{self.names}"
        bounds = self.pick(("trips", "trips", "3", "1, trips * 4, 4", "trips, 0, -1", None))
        if not bounds:
            self.emit(f"{counter} = tl.cast(0, tl.int32)")
        header = f"for {counter} in range({bounds}):" if bounds else f"while {counter} < trips:"
        ramp = None
        if shape and self.chance(0.4):
            ramp = self.define(self.iota(shape[-1:], 0), "int32", shape[-1:])
            self.ramps.append(ramp)
        with self.block(header):
            self.counters.append(counter)
            self.body(variables)
            if ramp:
                step = self.pick((1, shape[-1], "s0", "huge + huge", self.iota(ramp.shape, 0)))
                self.emit(f"{ramp.name} += {step}")
            if not bounds:
                self.emit(f"{counter} += 1")
        self.observe(variables)

    def branch(self, dtype, shape):
        variables = self.carried(dtype, shape)
        with self.block(f"if {self.condition()}:"):
            self.body(variables)
        if self.chance(0.5):
            with self.block("else:"):
                self.body(variables)
        self.observe(variables)
