"""MORI's device library and its ABI, for any kernel framework."""

from mori.ir.bitcode import find_bitcode, get_bitcode_path
from mori.ir.ops import MORI_DEVICE_FUNCTIONS, SIGNAL_ADD, SIGNAL_SET

__all__ = ["MORI_DEVICE_FUNCTIONS", "SIGNAL_ADD", "SIGNAL_SET", "find_bitcode", "get_bitcode_path"]
