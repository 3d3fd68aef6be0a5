"""The C type of each type in a Triton signature."""

# Formats that C lacks are passed as their bits.
_SCALARS = {
    **{f"i{bits}": f"int{bits}_t" for bits in (8, 16, 32, 64)},
    **{f"u{bits}": f"uint{bits}_t" for bits in (8, 16, 32, 64)},
    **dict.fromkeys(("i1", "u1"), "bool"),
    **dict.fromkeys(("fp8e4b15", "fp8e4b8", "fp8e4nv", "fp8e5", "fp8e5b16"), "uint8_t"),
    **dict.fromkeys(("fp16", "bf16"), "uint16_t"),
    "fp32": "float",
    "fp64": "double",
}


def c_type(name: str) -> str:
    """Raises KeyError unless `name` is a scalar or a pointer to one."""
    if name.startswith("*k"):
        return f"const {_SCALARS[name[2:]]} *"
    if name.startswith("*"):
        return f"{_SCALARS[name[1:]]} *"
    return _SCALARS[name]
