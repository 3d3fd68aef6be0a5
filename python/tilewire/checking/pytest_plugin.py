"""`@pytest.mark.tilewire(n_pes=2)`: runs a test on every PE of a checked job."""

import os
import subprocess
import sys

import pytest

_INSIDE = "TILEWIRE_PYTEST_PE"
_TILEWIRE = [sys.executable, "-c", "import sys, tilewire.cli as cli; sys.exit(cli.main())"]


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers",
        "tilewire(n_pes=2, check=True, seed=None, timeout=None): "
        "runs the test on each PE of a job, under the checker",
    )


def _job_options(
    n_pes: int = 2, check: bool = True, seed: int | None = None, timeout: float | None = None
) -> list[str]:
    options = ["-n", str(n_pes), *["--check"] * check]
    for name, value in (("--seed", seed), ("--timeout", timeout)):
        if value is not None:
            options += [name, str(value)]
    return options


@pytest.hookimpl(tryfirst=True)
def pytest_pyfunc_call(pyfuncitem: pytest.Function) -> bool | None:
    marker = pyfuncitem.get_closest_marker("tilewire")
    if marker is None:
        return None
    if _INSIDE in os.environ:
        import tilewire

        tilewire.init()
        return None

    test = "::".join([str(pyfuncitem.path), pyfuncitem.nodeid.partition("::")[2]])
    # The checker ends a PE as soon as it reports, which would lose any output that pytest held.
    inner = ["-m", "pytest", "-q", "-s", "--runxfail", "-o", "addopts="]
    inner += [f"--import-mode={pyfuncitem.config.option.importmode}"]
    inner += ["-p", __name__, "-p", "no:cacheprovider", test]
    job = subprocess.run(
        [*_TILEWIRE, "run", *_job_options(*marker.args, **marker.kwargs), sys.executable, *inner],
        env={**os.environ, _INSIDE: "1"},
        cwd=pyfuncitem.config.invocation_params.dir,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )
    if job.returncode != 0:
        pytest.fail(job.stdout + job.stderr, pytrace=False)
    if "1 skipped" in job.stdout:
        pytest.skip("the test skipped itself inside its job")
    return True
