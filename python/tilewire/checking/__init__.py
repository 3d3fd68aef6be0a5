"""Tells the checker of `tilewire run --check` what only Python knows, such as arrays' extents."""

import os
import platform
from pathlib import Path

ENABLED = os.environ.get("TILEWIRE_CHECK") == "1"

# The device library that reports to the checker.
BITCODE = str(
    Path(__file__).parent.parent / f"lib/libtilewire_device.{platform.machine()}.check.bc"
)
