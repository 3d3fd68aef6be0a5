"""Builds measure.c against Tilewire and against Open MPI's OSHMEM, and runs them in turn."""

import argparse
import csv
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

from tilewire import _runtime

PACKAGE = Path(_runtime.__file__).parent
SOURCE = Path(__file__).with_name("measure.c")
TILEWIRE = "Tilewire"

# Shared memory and loopback only. The program pins its own PEs. Open MPI 4.1's memory patcher
# crashes in shmem_finalize.
OSHRUN = (
    "oshrun --allow-run-as-root --oversubscribe --bind-to none --mca btl self,vader "
    "--mca oob_tcp_if_include lo --mca memory ^patcher"
)
SETTINGS = {"UCX_TLS": "sm,self", "SHMEM_SYMMETRIC_SIZE": "512M"}

# For each figure and its unit, the values that each library gave.
Samples = dict[tuple[str, str], dict[str, list[float]]]


def build(folder: Path) -> dict[str, str]:
    """Returns each library's command line, with a `{}` for the number of PEs."""
    library = PACKAGE / "lib"
    flags = [f"-I{PACKAGE / 'include'}", f"-L{library}", f"-Wl,-rpath,{library}"]
    ours = ["gcc", "-O2", str(SOURCE), *flags, "-ltilewire_shmem", "-o", "ours"]
    subprocess.run(ours, cwd=folder, check=True)
    subprocess.run(["oshcc", "-O2", SOURCE, "-o", "theirs"], cwd=folder, check=True)
    return {
        TILEWIRE: "tilewire run -n {} ./ours",
        "OSHMEM": OSHRUN + " -n {} ./theirs",
        "OSHMEM on UCX's heap": OSHRUN + " --mca sshmem ucx -n {} ./theirs",
    }


def measure(folder: Path, rounds: int) -> Samples:
    commands = build(folder)
    samples: Samples = defaultdict(lambda: defaultdict(list))
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    environment = {**os.environ, **SETTINGS, "PATH": path}
    for number in range(rounds):
        print(f"round {number + 1} of {rounds}", file=sys.stderr)
        for name, command in commands.items():
            for line in (command.format(2), command.format(8) + " barriers"):
                output = subprocess.check_output(
                    line.split(), cwd=folder, env=environment, text=True, timeout=300
                )
                for figure, unit, value in csv.reader(output.splitlines()):
                    samples[figure, unit][name].append(float(value))
    return samples


def show(samples: Samples) -> None:
    print("| Figure | Unit | Tilewire | OSHMEM | Times as fast |\n|---|---|---:|---:|---:|")
    for (figure, unit), libraries in samples.items():
        medians = {name: statistics.median(values) for name, values in libraries.items()}
        ours = medians.pop(TILEWIRE)
        is_rate = unit.endswith("/s")
        theirs = max(medians.values()) if is_rate else min(medians.values())
        ratio = ours / theirs if is_rate else theirs / ours
        print(f"| {figure} | {unit} | {ours:.1f} | {theirs:.1f} | {ratio:.2f} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5, help="how often to run each library")
    rounds = parser.parse_args().rounds
    if shutil.which("oshcc") is None:
        sys.exit("oshcc is missing. On Debian, install openmpi-bin and libopenmpi-dev.")
    with tempfile.TemporaryDirectory() as folder:
        show(measure(Path(folder), rounds))


if __name__ == "__main__":
    main()
