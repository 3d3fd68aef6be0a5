"""Random addresses and masks. They cluster around one origin, so accesses often overlap."""

from .draft import COUNTS, Draft


class Addresses(Draft):
    """Leaves `value` to a subclass, since addresses and values are made of each other."""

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
