"""The releases of Triton that have been run. pyproject.toml has the same range."""

import re

import triton

OLDEST, NEWEST = (3, 6), (3, 9)


def is_supported() -> bool:
    return OLDEST <= tuple(map(int, re.findall(r"\d+", triton.__version__)[:2])) <= NEWEST


def require_supported() -> None:
    """Installing PyTorch can replace Triton, whatever this package asks for."""
    if not is_supported():
        oldest, newest = (".".join(map(str, version)) for version in (OLDEST, NEWEST))
        raise RuntimeError(
            f"Tilewire works with Triton {oldest} to {newest}, and this is {triton.__version__}.\n"
            f"  Run `pip install 'triton=={newest}.*'`, or upgrade Tilewire."
        )
