"""`python -m benchmarks.collectives [all_reduce] [gpu]`."""

import argparse
import os
import subprocess
import sys

# Shared memory and loopback only.
MPIRUN = (
    "mpirun --allow-run-as-root --oversubscribe --mca btl self,vader --mca oob_tcp_if_include lo"
)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", nargs="?", default="all_reduce", choices=["all_reduce", "gpu"])
    parser.add_argument("-n", type=int, default=2, help="how many PEs (default 2)")
    arguments = parser.parse_args()
    if arguments.part == "gpu":
        import tilewire
        from benchmarks.collectives import gpu

        tilewire.run_in_threads(gpu.report, arguments.n, "cuda")
        return
    program = [sys.executable, "-m", "benchmarks.collectives.all_reduce"]
    settings = {"OMP_NUM_THREADS": "1", "GLOO_SOCKET_IFNAME": "lo", "TILEWIRE_DEVICE": "cpu"}
    command = [*MPIRUN.split(), "-n", str(arguments.n), *program]
    sys.exit(subprocess.call(command, env=os.environ | settings))


if __name__ == "__main__":
    main()
