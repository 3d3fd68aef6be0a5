"""Checks many random kernels, and cuts each one that fails down to a few lines."""

import argparse
import multiprocessing
import os
import re
import sys
import tempfile
from pathlib import Path
from unittest import SkipTest

from emulation import MACHINES, Machine

from .case import make_case
from .generator import PRELUDE

_TIMEOUT_SECONDS = 60
_SKIPPED = "skipped"


def _check(case, machine, pipe):
    try:
        with tempfile.TemporaryDirectory() as folder, machine.active():
            os.environ["TRITON_CACHE_DIR"] = os.environ["TILEWIRE_CACHE_DIR"] = folder
            case.check(Path(folder))
        pipe.send("")
    except SkipTest:
        pipe.send(_SKIPPED)
    except AssertionError:
        pipe.send("a wrong value")
    except Exception as error:
        pipe.send(f"{type(error).__name__}: {str(error)[-2000:]}")


def find_fault(case, machine):
    """Empty if there is none. A crash or a hang takes down only a child process."""
    ours, theirs = multiprocessing.Pipe()
    child = multiprocessing.get_context("fork").Process(target=_check, args=(case, machine, theirs))
    child.start()
    child.join(_TIMEOUT_SECONDS)
    if child.is_alive():
        child.kill()
        child.join()
        return "a hang"
    return ours.recv() if ours.poll() else f"exit status {child.exitcode}"


def _is_valid(case):
    try:
        case.expected()
    except Exception:  # A cut may leave any kind of nonsense.
        return False
    return True


def reduce(case, machine, fault):
    """Makes cuts for as long as the fault stays of the same kind."""
    kind = re.match(r"[^:]*", fault)[0]

    def fails(smaller):
        return _is_valid(smaller) and find_fault(smaller, machine).startswith(kind)

    # Most of a kernel goes with its stores, so halve those first.
    while True:
        stores = [i for i, line in enumerate(case.source.splitlines()) if "tl.store" in line]
        halves = stores[len(stores) // 2 :], stores[: len(stores) // 2]
        if len(stores) < 2 or not (
            half := next(filter(fails, map(case.without_stores, halves)), 0)
        ):
            break
        case = half
    first = PRELUDE.count("\n")
    while True:
        before, line = case, case.source.count("\n")
        while (line := line - 1) >= first:
            for smaller in case.cuts(line):
                if fails(smaller):
                    case = smaller
                    line = min(line, case.source.count("\n"))
                    break
        if case == before:
            return case


def main():
    parser = argparse.ArgumentParser(prog="python -m fuzz", description=__doc__)
    parser.add_argument("--seed", type=int, default=0, help="the first")
    parser.add_argument("--count", type=int, default=1000)
    parser.add_argument("--target", default="native", choices=[each.target for each in MACHINES])
    parser.add_argument("--vector-bits", type=int, default=256, help="for RVV and SVE")
    parser.add_argument("--reduce", action=argparse.BooleanOptionalAction, default=True)
    options = parser.parse_args()
    machine = Machine(options.target, options.vector_bits)
    if missing := machine.missing():
        parser.error(f"{machine} needs {missing}")

    # The children inherit whatever the first launch sets up.
    with tempfile.TemporaryDirectory() as folder, machine.active():
        make_case(0).emptied().check(Path(folder))
    failed = skipped = 0
    for seed in range(options.seed, options.seed + options.count):
        case = make_case(seed)
        fault = find_fault(case, machine)
        if fault == _SKIPPED:
            skipped += 1
        elif fault:
            failed += 1
            print(f"seed {seed}: {fault}", flush=True)
            if options.reduce:
                print(reduce(case, machine, fault), flush=True)
    print(f"{options.count - failed - skipped} passed, {failed} failed, {skipped} skipped")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
