"""Runs the linters and every test suite, and ends with the line `N passed, N failed`."""

import os
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import IO
from xml.etree import ElementTree

ROOT = Path(__file__).resolve().parent.parent

# A suite's command and its variables. It writes JUnit files into the folder `{reports}`.
SUITES: dict[str, tuple[str, dict[str, str]]] = {
    "lint": ("nice scripts/lint.sh", {}),
    "lit": ("lit --succinct --verbose --xunit-xml-output={reports}/lit.xml compiler", {}),
    "googletest": (
        "ctest --test-dir build --output-on-failure",
        {"GTEST_OUTPUT": "xml:{reports}/"},
    ),
    "pytest": ("pytest -q --junit-xml={reports}/pytest.xml", {}),
    "oldest-triton": (
        "pytest -q -m oldest_triton --junit-xml={reports}/pytest.xml",
        {"PYTHONPATH": str(ROOT / ".deps" / "oldest-triton")},
    ),
    "sanitizers": (
        "pytest -q -rs -m sanitizers --junit-xml={reports}/pytest.xml tests/sanitizers",
        {},
    ),
}


def outcomes(reports: Path) -> Iterator[str]:
    for report in reports.glob("*.xml"):
        for case in ElementTree.parse(report).iter("testcase"):
            tags = {child.tag for child in case}
            if tags & {"failure", "error"}:
                yield "failed"
            else:
                yield "skipped" if "skipped" in tags else "passed"


def run_suite(name: str, output: IO[str] = sys.stdout) -> Counter[str]:
    command, variables = SUITES[name]
    print(f"== {name}", file=output, flush=True)
    start = time.monotonic()
    with tempfile.TemporaryDirectory() as reports:
        # An empty cache, so that every kernel is compiled by the compiler under test.
        variables = {"TILEWIRE_CACHE_DIR": "{reports}/cache", **variables}
        status = subprocess.call(
            [word.format(reports=reports) for word in command.split()],
            cwd=ROOT,
            stdout=output,
            stderr=subprocess.STDOUT,
            env=os.environ | {key: text.format(reports=reports) for key, text in variables.items()},
        )
        counts = Counter(outcomes(Path(reports)))
    # A linter writes no report, and neither does a suite that crashed.
    if status != 0 and not counts["failed"]:
        counts["failed"] = 1
    verdict = "FAILED" if status else "passed"
    print(f"== {name} {verdict} in {time.monotonic() - start:.0f} s", file=output, flush=True)
    return counts


def main() -> int:
    names = sys.argv[1:] or list(SUITES)
    if unknown := set(names) - SUITES.keys():
        sys.exit(f"error: there is no suite `{min(unknown)}`; the suites are {', '.join(SUITES)}")
    # Tests start hundreds of processes, each of which would compile Tilewire's Python afresh.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    # The linters take the time that the tests leave idle, and report after them.
    with ThreadPoolExecutor() as pool, tempfile.TemporaryFile("a+") as findings:
        lint = [pool.submit(run_suite, name, findings) for name in names if name == "lint"]
        counts = [run_suite(name) for name in names if name != "lint"]
        total = sum([*counts, *(future.result() for future in lint)], Counter[str]())
        findings.seek(0)
        print(findings.read(), end="")
    print(f"{total['skipped']} skipped")
    print(f"{total['passed']} passed, {total['failed']} failed")
    return 1 if total["failed"] else 0


if __name__ == "__main__":
    sys.exit(main())
