"""A random kernel with its arguments and its one right result."""

import importlib.util
import itertools
import re
from dataclasses import dataclass, replace
from types import SimpleNamespace

import numpy as np
import triton
import triton.language as tl

from . import model
from .draft import SLAB
from .generator import PRELUDE, Generator


@dataclass(frozen=True)
class Case:
    seed: int
    source: str
    types: tuple
    scalars: dict
    programs: int
    # Where the view `b` starts, from the view `a`.
    distance: int

    def memory(self):
        """For each type, the array that `a` and `b` view, then `out`."""
        random = np.random.default_rng(self.seed)
        shape = (2, self.programs * SLAB)
        limits = {dtype: 4 if dtype.startswith("float") else 100 for dtype in self.types}
        return [
            random.integers(-limit, limit + 1, shape).astype(dtype)
            for dtype, limit in limits.items()
        ]

    def starts(self):
        """Of `a`, `b` and `out`: the row of the memory, and the offset in it."""
        return (0, SLAB // 2), (0, SLAB // 2 + self.distance), (1, 0)

    def expected(self):
        memory = self.memory()
        for program in range(self.programs):
            own = model.cast(program, model.int32)
            names = {
                "tl": SimpleNamespace(**vars(model), program_id=lambda axis, own=own: own),
                "jit": lambda function: function,
                "range": lambda *bounds: (model.cast(i, model.int32) for i in range(*bounds)),
            }
            exec(self.source, names)
            slab = range(program * SLAB, (program + 1) * SLAB)
            pointers = [
                model.Pointer(rows[row], slab, at) for rows in memory for row, at in self.starts()
            ]
            scalars = [model.cast(value, model.int32) for value in self.scalars.values()]
            with np.errstate(all="ignore"):
                names["kernel"](*pointers, *scalars)
        return memory

    def load_kernel(self, folder):
        """Triton reads a kernel's source from its file."""
        path = folder / f"kernel_{self.seed}.py"
        path.write_text(self.source)
        spec = importlib.util.spec_from_file_location(path.stem, path)
        module = importlib.util.module_from_spec(spec)
        vars(module).update(tl=tl, jit=triton.jit)
        spec.loader.exec_module(module)
        return triton.jit(module.kernel.fn, do_not_specialize=list(self.scalars))

    def check(self, folder):
        memory = self.memory()
        views = [rows[row, at:] for rows in memory for row, at in self.starts()]
        self.load_kernel(folder)[(self.programs,)](*views, *self.scalars.values())
        for found, wanted in zip(memory, self.expected(), strict=True):
            np.testing.assert_array_equal(found, wanted, err_msg=str(self))

    def __str__(self):
        return (
            f"# seed {self.seed}: {self.programs} programs, b = a + {self.distance},"
            f" {self.scalars}\n{self.source}"
        )

    def emptied(self):
        return self._with_lines([*self.source.splitlines()[: PRELUDE.count("\n")], "    pass"])

    def without_stores(self, numbers):
        lines = self.source.splitlines()
        return self._with_lines(
            [
                re.sub(r"\S.*", "pass", line) if i in numbers else line
                for i, line in enumerate(lines)
            ]
        )

    def cuts(self, number):
        """Simpler kernels, which differ at this line and may not be valid."""
        lines = self.source.splitlines()
        line = lines[number]
        indent = line[: len(line) - len(line.lstrip())]
        body = list(itertools.takewhile(lambda x: x.startswith(indent + " "), lines[number + 1 :]))
        choices = [[]]
        if body:
            choices.append([inner[4:] for inner in body])
        elif ", mask=" in line:
            choices.append([line.partition(", mask=")[0] + ")"])
        for choice in choices:
            yield self._with_lines(lines[:number] + choice + lines[number + 1 + len(body) :])

    def _with_lines(self, lines):
        """Leaves out the values that nothing uses."""
        kept, text = [], "\n".join(lines)
        for line in reversed(lines):
            name = re.match(r" +([vp]\d+) = ", line)
            if name and len(re.findall(rf"\b{name[1]}\b", text)) == 1:
                text = text.replace(line, "")
            else:
                kept.append(line + "\n")
        return replace(self, source="".join(reversed(kept)))


def make_case(seed):
    """The seed's first kernel that the model accepts."""
    for attempt in itertools.count():
        generator = Generator(f"{seed}.{attempt}")
        source = generator.source()
        programs, distance = generator.pick((1, 2, 3)), generator.pick((0, 1, -1, 7, -40, 3000))
        case = Case(seed, source, tuple(generator.types), generator.scalars, programs, distance)
        try:
            case.expected()
        except model.Ambiguous:
            continue
        return case
    raise AssertionError("unreachable")
