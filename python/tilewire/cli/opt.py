"""The `tilewire-opt` command, which hands over to the executable inside the package."""

import os
import sys
from pathlib import Path


def main() -> None:
    executable = str(Path(__file__).parent.parent / "bin" / "tilewire-opt")
    os.execv(executable, [executable, *sys.argv[1:]])
