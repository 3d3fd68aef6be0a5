"""Runs the tests beside the dialects and passes, with the tools that `make setup` leaves."""

import os
from pathlib import Path

import lit.formats

config = globals()["config"]
config.name = "tilewire"
config.test_format = lit.formats.ShTest()
config.suffixes = [".mlir", ".ll"]
config.excludes = ["Inputs"]
config.test_source_root = str(Path(__file__).parent)
config.test_exec_root = str(Path(__file__).parent.parent / "build" / "lit")
config.environment |= {
    name: os.environ[name] for name in ("PATH", "PYTHONPATH") if name in os.environ
}
