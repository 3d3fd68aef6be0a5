"""Installs the last commit as a user would. It compiles everything again."""

import os
import shutil
import subprocess
import sys

import pytest

from job_runner import ROOT

pytestmark = pytest.mark.long

DEMO = ROOT / "examples" / "demo.py"
C_PROGRAM = ROOT / "examples" / "shmem" / "histogram.c"
STABLE_ABI = [path for minor in range(12, 20) if (path := shutil.which(f"python3.{minor}"))]
PYTHONS = STABLE_ABI or [sys.executable]


def run(*command, **variables):
    inherited = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    result = subprocess.run(command, env=inherited | variables, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def install(python, folder, requirement, **variables):
    run(python, "-m", "venv", folder)
    run(folder / "bin" / "pip", "install", "--no-compile", requirement, **variables)
    return folder / "bin"


def run_demo(commands, cache):
    """With no program on the PATH, so with no compiler or linker."""
    demo = [commands / "tilewire", "run", "-n", "2", shutil.copy(DEMO, "demo.py")]
    assert "matches NumPy" in run(*demo, PATH="", TILEWIRE_CACHE_DIR=str(cache))


def test_from_a_git_url_and_from_the_wheel(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    commit = run("git", "-C", ROOT, "rev-parse", "HEAD").strip()
    url = f"git+file://{ROOT}@{commit}"
    # pip keeps the wheel that it builds of a commit, which spares a second build.
    from_git = install(PYTHONS[0], tmp_path / "git", url, PIP_CACHE_DIR=str(tmp_path / "pip"))
    run_demo(from_git, tmp_path / "first")

    (built,) = (tmp_path / "pip").rglob("tilewire-*.whl")
    run(sys.executable, "-m", "auditwheel", "repair", built, "--wheel-dir", "dist")
    (wheel,) = (tmp_path / "dist").glob("tilewire-*manylinux*.whl")
    assert wheel.stat().st_size < 70_000_000
    assert ("-cp312-abi3-" in wheel.name) == bool(STABLE_ABI)
    commands = install(PYTHONS[-1], tmp_path / "wheel", wheel)
    run_demo(commands, tmp_path / "second")
    assert "torch" not in run(commands / "pip", "list")
    assert "triton-to-dynamic-vector" in run(commands / "tilewire-opt", "--help")

    (package,) = commands.parent.glob("lib/python*/site-packages/tilewire")
    needed = run("ldd", *package.rglob("*.so"), *(package / "bin").iterdir())
    assert not any(name in needed for name in ("LLVM", "MLIR", "llvm", "not found")), needed
    large = [file.name for file in package.rglob("*") if file.stat().st_size > 10_000_000]
    assert large == ["libtilewire_compiler.so"]
    library = package / "lib"
    flags = [f"-I{package / 'include'}", f"-L{library}", f"-Wl,-rpath,{library}"]
    run("cc", C_PROGRAM, *flags, "-ltilewire_shmem", "-o", "histogram")
    run(commands / "tilewire", "run", "-n", "2", "./histogram")
