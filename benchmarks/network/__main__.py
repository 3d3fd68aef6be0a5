"""Times the network transport on loopback, beside libfabric used directly and Open MPI."""

import argparse
import csv
import os
import statistics
import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

import tilewire
from tilewire import _runtime

PACKAGE = Path(_runtime.__file__).parent
HERE = Path(__file__).parent
LIBRARY = PACKAGE / "lib"
SHMEM = [f"-I{PACKAGE / 'include'}", f"-L{LIBRARY}", f"-Wl,-rpath,{LIBRARY}", "-ltilewire_shmem"]
RUN = [sys.executable, "-c", "import sys, tilewire.cli as cli; sys.exit(cli.main())", "run", "-n"]
MPIRUN = (
    "mpirun --allow-run-as-root --oversubscribe --bind-to none -n 2 --mca pml ob1 "
    "--mca btl self,tcp --mca btl_tcp_if_include lo --mca oob_tcp_if_include lo"
)
ENVIRONMENT = {"FI_PROVIDER": "tcp;ofi_rxm", **os.environ, "TILEWIRE_TRANSPORT": "network"}


def build(program: Path, compiler: str, sources: list[str], flags: list[str]) -> str:
    paths = [HERE / source for source in sources]
    subprocess.run([compiler, "-O2", *paths, *flags, "-o", program], check=True)
    return str(program)


def compare(folder: Path, rounds: int) -> None:
    def wire(name: str, compiler: str, flags: list[str]) -> str:
        return build(folder / name, compiler, ["measure.c", f"wire_{name}.c"], flags)

    commands = {
        "Tilewire": [*RUN, "2", wire("shmem", "gcc", SHMEM)],
        "libfabric": [wire("libfabric", "gcc", ["-lfabric"])],
    }
    try:
        commands["Open MPI"] = [*MPIRUN.split(), wire("mpi", "mpicc", [])]
    except (FileNotFoundError, subprocess.CalledProcessError):
        print("Open MPI is left out: install libopenmpi-dev", file=sys.stderr)
    samples: dict[tuple[str, str], dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for _ in range(rounds):
        for name, command in commands.items():
            output = subprocess.check_output(command, env=ENVIRONMENT, text=True, timeout=120)
            for figure, unit, value in csv.reader(output.splitlines()):
                samples[figure, unit][name].append(float(value))

    print(f"| Figure | Unit | {' | '.join(commands)} | Tilewire / libfabric |")
    print("|---|---|" + "---:|" * (len(commands) + 1))
    for (figure, unit), libraries in samples.items():
        medians = [statistics.median(values) for values in libraries.values()]
        cells = [f"{value:.2f}" for value in (*medians, medians[0] / medians[1])]
        print(f"| {figure} | {unit} | {' | '.join(cells)} |")


def count_registers(folder: Path) -> None:
    from benchmarks.gpu.code_size import KERNELS, measure

    network = tilewire.find_bitcode("sm_90a", "network")
    text = subprocess.check_output(["llvm-dis-22", network, "-o", "-"], text=True)
    inlined = folder / "inlined.bc"
    text = text.replace(" noinline ", " alwaysinline ")
    subprocess.run(["llvm-as-22", "-o", inlined], input=text, text=True, check=True)
    libraries = [Path(tilewire.find_bitcode("sm_90a", "p2p")), Path(network), inlined]
    print("| Kernel | No network | Network as a call | Network inlined |\n|---|---|---|---|")
    for kernel in KERNELS:
        counts = [measure(kernel, library, folder) for library in libraries]
        cells = [f"{registers} ({instructions:,})" for registers, _, instructions, *_ in counts]
        print(f"| `{kernel}` | {' | '.join(cells)} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5, help="how often to run each library")
    parser.add_argument("--scale", type=int, metavar="PES", help="measure start-up instead")
    parser.add_argument("--registers", action="store_true", help="count those on sm_90a instead")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        if arguments.scale:
            program = build(Path(folder, "scale"), "gcc", ["scale.c"], SHMEM)
            command = [*RUN, str(arguments.scale), "--timeout", "300", program]
            subprocess.run(command, env=ENVIRONMENT, check=True)
        elif arguments.registers:
            count_registers(Path(folder))
        else:
            compare(Path(folder), arguments.rounds)


if __name__ == "__main__":
    main()
