"""Writes the files that come from the ABI table, each chosen by its name: `generate.py FILE...`."""

import json
import sys
from collections.abc import Iterator
from pathlib import Path

from table import TYPES, Family, Function, Interface, machine_type, read_table

NOTICE = "Generated from device/table. Do not edit."

HEADER_START = f"""\
// The functions of Tilewire's device library, which `tilewire.find_bitcode()` locates.
// {NOTICE}

#ifndef TILEWIRE_DEVICE_H
#define TILEWIRE_DEVICE_H

#include <stddef.h>
#include <stdint.h>

// The address space of Triton's pointers. A call that differs in this would not inline.
#if defined(__NVPTX__) || defined(__AMDGCN__)
#define TILEWIRE_GLOBAL __attribute__((address_space(1)))
#else
#define TILEWIRE_GLOBAL
#endif

#if defined(__CUDA__) || defined(__HIP__)
#define TILEWIRE_DEVICE __attribute__((device))
#else
#define TILEWIRE_DEVICE
#endif

#ifdef __cplusplus
extern "C" {{
#endif
"""

REFERENCE_START = f"""\
<!-- {NOTICE} -->

# Device library reference

These are the C symbols of the bitcode, declared in `<tilewire/device.h>` and listed as data by
`tilewire.device_functions()`. [The device library](device-library.md) says how to link them.

- `TYPE` is each name of the set in the Types column, and `T` is its C type.
- `[_nbi]` may be left out. With it, the local buffer is in use until the next quiet.
- All the threads of a warp or block call that scope's form together, with the same arguments.
- The program and element scopes are for Triton. They always have a result, and outside the native
  interface their prefix is `tilewire_mori_` or `tilewire_nvshmem_`. An element form takes a last
  argument `int active`, and does nothing if that is 0.
"""


def declare(c_type: str, name: str, in_triton: bool = False) -> str:
    if not c_type.endswith("*"):
        return f"{c_type} {name}"
    return f"{c_type[:-1]}{'TILEWIRE_GLOBAL ' * in_triton}*{name}"


def prototype(function: Function) -> str:
    triton = function.is_for_triton
    parameters = ", ".join(declare(*parameter, triton) for parameter in function.parameters)
    return f"{declare(function.result, function.symbol, triton)}({parameters or 'void'})"


def header(table: list[Interface]) -> Iterator[str]:
    yield HEADER_START
    for interface in table:
        yield f"// {interface.title}\n\nenum {{"
        yield from (f"  {name} = {value}," for name, value in interface.constants.items())
        yield "};\n"
        for family in interface.families:
            yield f"// {family.keys['doc']}"
            yield from (
                f"TILEWIRE_DEVICE {prototype(function)};" for function in family.functions()
            )
            yield ""
    yield "#ifdef __cplusplus\n}\n#endif\n\n#endif // TILEWIRE_DEVICE_H"


def family_template(family: Family, name: str) -> str:
    body = f"static_cast<{family.result}>({' '.join(family.keys['body'].split())})"
    if "<S>" not in body and family.effect not in ("none", "checks"):
        body = f"once<S>(platform, [&]() __attribute__((always_inline)) {{ return {body}; }})"
    parameters = "".join(f", {declare(*parameter)}" for parameter in family.parameters)
    return (
        "template <Scope S, class T, Completion kCompletion>\n"
        f"static TILEWIRE_INLINE {family.result} {name}(ThisPlatform platform{parameters}) {{\n"
        f"  return {body};\n}}"
    )


def definition(function: Function, template: str) -> str:
    own = function.parameters[: len(function.family.parameters)]
    arguments = "".join(f", ({c_type}){name}" for c_type, name in own)
    scope = "Thread" if function.scope == "element" else function.scope.title()
    completion = "AtQuiet" if function.nbi else "OnReturn"
    label = function.family.name if function.is_for_triton else function.symbol
    call = (
        f"{template}<Scope::{scope}, {function.c_type}, Completion::{completion}>"
        f'(ThisPlatform("{label}"){arguments})'
    )
    if function.family.result != "void":
        cast = f"({declare(function.result, '', function.is_for_triton).strip()})"
        body = f"return {cast}{call};"
    else:
        body = f"{call};" + " return 0;" * (function.result != "void")
    guard = "if (!active) return {}; " * (function.scope == "element")
    if result := function.family.keys.get("outside_job"):
        guard += f"if (!ThisPlatform::isInJob()) return {result}; "
    return f'extern "C" __attribute__((always_inline)) {prototype(function)} {{ {guard}{body} }}'


def definitions(table: list[Interface]) -> Iterator[str]:
    yield f"// {NOTICE}\n"
    for interface in table:
        for number, family in enumerate(interface.families):
            template = f"{interface.name}Family{number}"
            yield family_template(family, template)
            yield from (definition(function, template) for function in family.functions())
            yield ""


def describe(function: Function) -> dict[str, object]:
    family = function.family
    return {
        "interface": family.interface,
        "family": family.name,
        "operation": function.name_with(""),
        "name": function.name,
        "symbol": function.symbol,
        "scope": function.scope,
        "element": TYPES[function.type_name][1] if function.type_name else None,
        "parameters": {name: machine_type(c_type) for c_type, name in function.parameters},
        "result": machine_type(function.result),
        "is_void": family.result == "void",
        "effect": family.effect,
        "callers": family.keys.get("callers"),
    }


def metadata(table: list[Interface]) -> Iterator[str]:
    yield json.dumps(
        {
            "constants": {name: value for each in table for name, value in each.constants.items()},
            "functions": [describe(function) for each in table for function in each.functions()],
        }
    )


def reference_row(family: Family) -> str:
    keys = family.keys
    name = family.pattern.format(type="TYPE", nbi="[_nbi]", scope=keys.get("thread_suffix", ""))
    result = keys.get("void_result", "void") if family.result == "void" else family.result
    parameters = ", ".join(declare(*parameter) for parameter in family.parameters)
    callers = {"pe": " One call on each PE.", "grid": " Every program calls it.", None: ""}
    cells = (
        f"`{declare(result, keys['prefix'] + name)}({parameters})`",
        keys.get("types", ""),
        ", ".join(family.scopes),
        keys["doc"] + callers[keys.get("callers")],
    )
    return f"| {' | '.join(cells)} |"


def reference(table: list[Interface]) -> Iterator[str]:
    yield REFERENCE_START.rstrip()
    for interface in table:
        yield f"\n## {interface.title}\n\n{interface.about}"
        scoped = next(each for each in interface.functions() if each.scope == "block")
        thread = Function(scoped.family, scoped.type_name, scoped.nbi, "thread")
        yield f"The block form of `{thread.symbol}` is `{scoped.symbol}`.\n"
        yield "| Function | Types | Scopes | Meaning |\n|---|---|---|---|"
        yield from map(reference_row, interface.families)
        yield "\n| Set | Types |\n|---|---|"
        for name, members in interface.type_sets.items():
            yield f"| {name} | {' '.join(f'`{member}`' for member in members)} |"
        yield "\n| Constant | Value |\n|---|---|"
        yield from (f"| `{name}` | {value} |" for name, value in interface.constants.items())


WRITERS = {".h": header, ".inc": definitions, ".json": metadata, ".md": reference}


def main() -> None:
    table = read_table()
    for path in map(Path, sys.argv[1:]):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("\n".join(WRITERS[path.suffix](table)) + "\n")


if __name__ == "__main__":
    main()
