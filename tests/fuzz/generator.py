"""Writes a random kernel's statements, aimed at what a fusing compiler can get wrong."""

import math

from .draft import SLAB, Variable
from .values import Values

PRELUDE = """\
@jit
def last_nonzero(a, b):
    return tl.where(b != 0, b, a)


@jit
def kernel({parameters}):
"""


class Generator(Values):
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
