"""Runs programs, and tests, as jobs under `tilewire run`."""

import functools
import importlib
import os
import subprocess
import sys
from pathlib import Path

import pytest

TESTS = Path(__file__).resolve().parent
ROOT = TESTS.parent
TILEWIRE = [sys.executable, "-c", "import sys, tilewire.cli as cli; sys.exit(cli.main())"]
# Far beyond what any job takes, even on a loaded machine.
PATIENCE = 300


def job_environment(**variables):
    folders = [os.environ.get("PYTHONPATH"), TESTS, ROOT / "python" / "compat"]
    path = os.pathsep.join(map(str, filter(None, folders)))
    return {**os.environ, "PYTHONPATH": path, **variables}


def start_job(n_pes, *command, variables=None, **options):
    return subprocess.Popen(
        [*TILEWIRE, "run", "-n", str(n_pes), *map(str, command)],
        env=job_environment(**(variables or {})),
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        **options,
    )


def finish(process, patience=PATIENCE):
    try:
        output, errors = process.communicate(timeout=patience)
    finally:
        process.kill()
    return subprocess.CompletedProcess(process.args, process.returncode, output, errors)


def run_job(n_pes, *command, **variables):
    return finish(start_job(n_pes, *command, variables=variables))


@functools.cache
def _run_bodies(n_pes, names):
    return run_job(n_pes, __file__, *names)


def on_pes(*counts):
    """Makes a test whose body runs on every PE of a job, for each of these sizes.

    Starting Python costs more than most bodies, so all the selected tests of one size share a job.
    """

    def decorate(body):
        @pytest.mark.parametrize("n_pes", counts)
        def test(request, n_pes):
            batch = tuple(
                item.function.job_name
                for item in request.session.items
                if hasattr(getattr(item, "function", None), "job_name")
                and item.callspec.params["n_pes"] == n_pes
                and not any(mark.args[0] for mark in item.iter_markers("skipif"))
            )
            job = _run_bodies(n_pes, batch)
            if f"started {test.job_name}\n" not in job.stdout:
                job = _run_bodies(n_pes, (test.job_name,))
            assert job.stdout.count(f"passed {test.job_name}\n") == n_pes, job.stderr

        test.body, test.counts = body, counts
        module = Path(body.__code__.co_filename).resolve().relative_to(TESTS).with_suffix("")
        test.job_name = f"{'.'.join(module.parts)}::{body.__name__}"
        return test

    return decorate


def main():
    import tilewire

    for name in sys.argv[1:]:
        tilewire.init()
        module, function = name.split("::")
        # One write for each line, since other launchers mix the PEs' output as it comes.
        sys.stdout.write(f"started {name}\n")
        getattr(importlib.import_module(module), function).body()
        if tilewire.is_initialized():
            tilewire.barrier_all()
        sys.stdout.write(f"passed {name}\n")


if __name__ == "__main__":
    main()
