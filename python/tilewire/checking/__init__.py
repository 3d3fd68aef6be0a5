"""Python's share of `tilewire run --check`: what the checker in the runtime cannot see itself."""

import os
import platform
from pathlib import Path

ENABLED = os.environ.get("TILEWIRE_CHECK") == "1"

# The device library that reports to the checker.
BITCODE = str(
    Path(__file__).parent.parent / f"lib/libtilewire_device.{platform.machine()}.check.bc"
)
