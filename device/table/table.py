"""Reads the ABI table: one TOML file for each interface.

An entry of `[functions]` stands for a family. In its name, `{type}` is each type of the set that
`types` names, `{nbi}` is nothing or `_nbi`, and `{scope}` is where the scope's suffix goes (by
default at the end, and nothing for a thread). Its keys, which the file may give defaults for:

    signature    C, with T for the type
    body         one expression of the core. It sees `platform`, the parameters, T, kCompletion and
                 the scope S. Unless it mentions <S>, one thread runs it for the whole scope.
    doc          one sentence for the header and the reference page
    scopes       of thread, warp and block; thread by default
    effect       "none", "checks" (none, but it can fail), "memory" (the default) or "waits"
    callers      for a collective: "pe" (one call on each PE) or "grid" (one in each program)
    triton       adds a symbol of program scope, which always has a result
    elementwise  adds a symbol for each element of a tensor, which acts if `active` is not 0
    outside_job  what it returns before init and after finalize, when other functions fail
    void_result  the type of the 0 that a function with no result returns
    prefix, scoped_prefix, thread_suffix    spell the symbols
"""

import re
import tomllib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

INTERFACES = ("native", "mori", "nvshmem")

_FIXED = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]

# For each name that `{type}` can take: the C type, and what that is on every platform.
TYPES = {
    **{name: (f"{name}_t", name) for name in _FIXED},
    **{str(bits): (f"uint{bits}_t", f"uint{bits}") for bits in (8, 16, 32, 64)},
    "128": ("unsigned __int128", "uint128"),
    "char": ("char", "int8"),
    "schar": ("signed char", "int8"),
    "uchar": ("unsigned char", "uint8"),
    "short": ("short", "int16"),
    "ushort": ("unsigned short", "uint16"),
    "int": ("int", "int32"),
    "uint": ("unsigned", "uint32"),
    "long": ("long", "int64"),
    "ulong": ("unsigned long", "uint64"),
    "longlong": ("long long", "int64"),
    "ulonglong": ("unsigned long long", "uint64"),
    "size": ("size_t", "uint64"),
    "ptrdiff": ("ptrdiff_t", "int64"),
    "float": ("float", "float32"),
    "double": ("double", "float64"),
    "half": ("uint16_t", "uint16"),
    "bfloat16": ("uint16_t", "uint16"),
}
_MACHINE_TYPES = {"void": "void", **dict(TYPES.values())}


def machine_type(c_type: str) -> str:
    return "pointer" if c_type.endswith("*") else _MACHINE_TYPES[c_type]


@dataclass(frozen=True)
class Family:
    interface: str
    pattern: str
    # These two may mention T.
    result: str
    parameters: list[tuple[str, str]]
    types: list[str]
    keys: dict[str, Any]

    @property
    def name(self) -> str:
        return re.sub(r"\{\w+\}", "", self.pattern).replace("__", "_").strip("_")

    @property
    def effect(self) -> str:
        return self.keys.get("effect", "memory")

    @property
    def c_scopes(self) -> list[str]:
        return self.keys.get("scopes", ["thread"])

    @property
    def scopes(self) -> list[str]:
        program = self.keys.get("triton") and self.effect != "none"
        return self.c_scopes + ["program"] * bool(program) + ["element"] * self.is_elementwise

    @property
    def is_elementwise(self) -> bool:
        return self.keys.get("elementwise", False)

    def functions(self) -> Iterator["Function"]:
        types: list[str | None] = [*self.types] or [None]
        for type_name in types:
            for nbi in (False, True) if "{nbi}" in self.pattern else (False,):
                for scope in self.scopes:
                    yield Function(self, type_name, nbi, scope)


@dataclass(frozen=True)
class Function:
    family: Family
    type_name: str | None
    nbi: bool
    scope: str

    @property
    def is_for_triton(self) -> bool:
        return self.scope in ("program", "element")

    def name_with(self, suffix: str) -> str:
        pattern = self.family.pattern
        if "{scope}" not in pattern and self.scope != "thread":
            pattern += "{scope}"
        return pattern.format(type=self.type_name, nbi="_nbi" * self.nbi, scope=suffix)

    @property
    def name(self) -> str:
        if self.scope == "thread":
            return self.name_with(self.family.keys.get("thread_suffix", ""))
        return self.name_with(f"_{self.scope}")

    @property
    def symbol(self) -> str:
        keys = self.family.keys
        if self.is_for_triton and self.family.interface != "native":
            return f"tilewire_{self.family.interface}_{self.name}"
        if self.scope in ("warp", "block"):
            return keys.get("scoped_prefix", keys["prefix"]) + self.name
        return keys["prefix"] + self.name

    @property
    def c_type(self) -> str:
        return TYPES[self.type_name][0] if self.type_name else "void"

    @property
    def result(self) -> str:
        if self.family.result != "void":
            return self._instantiate(self.family.result)
        return self.family.keys.get("void_result", "int" if self.is_for_triton else "void")

    @property
    def parameters(self) -> list[tuple[str, str]]:
        own = [(self._instantiate(c_type), name) for c_type, name in self.family.parameters]
        return own + [("int", "active")] * (self.scope == "element")

    def _instantiate(self, c_type: str) -> str:
        return re.sub(r"\bT\b", self.c_type, c_type)


@dataclass(frozen=True)
class Interface:
    name: str
    title: str
    about: str
    constants: dict[str, int]
    type_sets: dict[str, list[str]]
    families: list[Family]

    def functions(self) -> Iterator[Function]:
        for family in self.families:
            yield from family.functions()


def _parse_signature(text: str) -> tuple[str, list[tuple[str, str]]]:
    result, parameters = " ".join(text.split()).rstrip(")").split("(")
    declarations = re.findall(r"\s*([^,]*[ *])(\w+)(?:,|$)", parameters)
    return result.strip(), [(c_type.strip(), name) for c_type, name in declarations]


def _read_interface(name: str) -> Interface:
    defaults = tomllib.loads(Path(__file__).with_name(f"{name}.toml").read_text())
    type_sets: dict[str, list[str]] = {}
    for set_name, members in defaults.pop("types").items():
        # "*other" stands for the members of an earlier set.
        groups = (type_sets[member[1:]] if member[0] == "*" else [member] for member in members)
        type_sets[set_name] = [member for group in groups for member in group]
    families = [
        Family(
            name,
            pattern,
            *_parse_signature(keys["signature"]),
            type_sets[keys["types"]] if "types" in keys else [],
            defaults | keys,
        )
        for pattern, keys in defaults.pop("functions").items()
    ]
    return Interface(
        name, defaults["title"], defaults["about"], defaults["constants"], type_sets, families
    )


def read_table() -> list[Interface]:
    return [_read_interface(name) for name in INTERFACES]
