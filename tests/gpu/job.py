"""Runs checks on every PE of a job on GPUs: `job.py module.function[:integer]...`."""

import importlib
import sys
import time
from pathlib import Path

import tilewire

sys.path.append(str(Path(__file__).parents[2]))

tilewire.init()
me = tilewire.my_pe()
for name in sys.argv[1:]:
    path, *arguments = name.split(":")
    module, function = path.split(".")
    start = time.monotonic()
    getattr(importlib.import_module(f"gpu.{module}"), function)(*map(int, arguments))
    print(f"passed {name} on PE {me} in {time.monotonic() - start:.1f} s\n", end="")
