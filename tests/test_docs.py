"""Runs the manual's examples.

A Python listing whose first line is `# NAME.py` is a file. In a `console` listing, each `$` line is
run beside those files, and must print the lines under it in some order, where `...` is any text.
"""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from job_runner import PATIENCE, ROOT, job_environment

PAGES = [
    page
    for page in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
    if page.exists() and re.search(r"^```python\n# \w+\.py$", page.read_text(), re.M)
]


def listings(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.M | re.S)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_page_prints_what_it_says(page, tmp_path):
    for listing in listings(page, "python"):
        if name := re.match(r"# (\w+\.py)\n", listing):
            (tmp_path / name[1]).write_text(listing)
    steps = re.split(r"^\$ ", "".join(listings(page, "console")), flags=re.M)[1:]
    assert steps
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    for command, *expected in map(str.splitlines, steps):
        result = subprocess.run(
            ["bash", "-c", command],
            cwd=tmp_path,
            env=job_environment(PATH=path),
            capture_output=True,
            text=True,
            timeout=PATIENCE,
        )
        output = result.stdout + result.stderr
        for line in expected:
            pattern = ".*".join(map(re.escape, line.split("...")))
            assert re.search(f"^{pattern}$", output, re.M), f"{command}\n{output}"
        should_fail = any(re.match(r"tilewire check:|.*Error:", line) for line in expected)
        assert (result.returncode != 0) == should_fail, f"{command}\n{output}"
