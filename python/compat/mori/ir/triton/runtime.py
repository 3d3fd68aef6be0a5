"""The host's part in launching a Triton kernel that calls MORI's functions."""

from mori.ir.bitcode import find_bitcode


def get_extern_libs() -> dict[str, str]:
    """The value for a launch's `extern_libs`."""
    return {"mori_shmem": find_bitcode()}


def install_hook() -> None:
    """Each launch already carries its PE's state, so Triton's hooks are left as they are."""
