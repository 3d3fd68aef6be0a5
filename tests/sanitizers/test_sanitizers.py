"""The runtime and its binding, built by the newest g++ with each sanitizer: `pytest -m sanitizers`.

The compiler and the kernels that it makes are the ordinary build's.
"""

import os
import re
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

import job_runner
from job_runner import ROOT, job_environment, run_job
from network.test_one_machine import conformance_bodies

pytestmark = pytest.mark.sanitizers

HERE = Path(__file__).parent
CORES = str(len(os.sched_getaffinity(0)))
# For each build, the value of TILEWIRE_SANITIZE and the library that must be loaded first.
BUILDS = {"address": ("address,undefined", "libasan.so"), "thread": ("thread", "libtsan.so")}
OPTIONS = {
    # Each fiber would need a second stack, and a grid may have more fibers than that allows.
    "ASAN_OPTIONS": "detect_stack_use_after_return=0:allocator_may_return_null=1",
    "UBSAN_OPTIONS": "print_stacktrace=1",
    "TSAN_OPTIONS": "halt_on_error=1:allocator_may_return_null=1:die_after_fork=0"
    f":suppressions='{HERE / 'thread.supp'}'",
}
# Runs when a PE's Python starts, and makes it import the staged package.
SITE_CUSTOMIZE = """import os, sys
sys.meta_path[:] = [each for each in sys.meta_path if "_editable_" not in type(each).__module__]
os.environ.pop("LD_PRELOAD", None)
import tilewire
assert tilewire.__file__.startswith(os.path.dirname(__file__)) or os._exit(1)
"""


def output_of(*command, **variables):
    result = subprocess.run(
        command,
        env=job_environment(**variables),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    assert result.returncode == 0, result.stdout
    return result.stdout.strip()


@pytest.fixture(scope="module")
def compiler():
    """`make setup` fetches one into .deps/gxx where it can reach conda-forge."""
    folders = [ROOT / ".deps" / "gxx" / "bin", *map(Path, os.get_exec_path())]
    found = [path for folder in folders for path in folder.glob("g++*")]
    found = [path for path in found if re.fullmatch(r"g\+\+(-\d+)?", path.name)]
    if not found:
        pytest.skip("needs g++")
    return max(found, key=lambda path: [*map(int, output_of(path, "-dumpfullversion").split("."))])


def system_flags(compiler):
    """Makes conda-forge's g++, which has a C library of its own, use Debian's libraries instead."""
    multiarch = sysconfig.get_config_var("MULTIARCH")
    if not output_of(compiler, "-print-sysroot") or (ROOT / ".deps" / "conda").exists():
        return ""
    return f"--sysroot=/ -idirafter /usr/include/{multiarch} -B/usr/lib/{multiarch}"


@pytest.fixture(scope="module", params=BUILDS)
def build(request, compiler):
    folder = (
        ROOT / "build" / "sanitizers" / f"{request.param}-{output_of(compiler, '-dumpversion')}"
    )
    flags = f"-Og -g1 {system_flags(compiler)}"
    settings = {
        "TILEWIRE_SANITIZE": BUILDS[request.param][0],
        "TILEWIRE_BUILD_COMPILER": "OFF",
        "TILEWIRE_BUILD_BITCODE": "OFF",
        "TILEWIRE_BUILD_TESTS": "ON",
        # Most of the time goes into headers, which this reads once for each target.
        "CMAKE_UNITY_BUILD": "ON",
        "CMAKE_UNITY_BUILD_BATCH_SIZE": "0",
        "CMAKE_C_COMPILER": compiler.with_name(compiler.name.replace("g++", "gcc")),
        "CMAKE_CXX_COMPILER": compiler,
        "CMAKE_C_FLAGS": flags,
        "CMAKE_CXX_FLAGS": flags,
        "CMAKE_CXX_COMPILER_LAUNCHER": "ccache",
        "CMAKE_LIBRARY_ARCHITECTURE": sysconfig.get_config_var("MULTIARCH") or "",
        "Python_EXECUTABLE": sys.executable,
    }
    definitions = [f"-D{name}={value}" for name, value in settings.items()]
    output_of("cmake", "-S", ROOT, "-B", folder, "-G", "Ninja", *definitions)
    output_of("cmake", "--build", folder, "--parallel", CORES)
    return folder, BUILDS[request.param][1]


@pytest.fixture(scope="module")
def python(build, compiler, tmp_path_factory):
    """The command of a Python whose `tilewire` has this build's runtime."""
    folder, sanitizer = build
    stage = tmp_path_factory.mktemp("stage")
    output_of("cmake", "--install", folder, "--prefix", stage)
    shutil.copytree(
        ROOT / "python" / "tilewire",
        stage / "tilewire",
        copy_function=lambda source, link: os.path.exists(link) or os.symlink(source, link),
        dirs_exist_ok=True,
    )
    (stage / "sitecustomize.py").write_text(SITE_CUSTOMIZE)
    # The sanitizer looks for the C++ library's functions as it starts.
    first = [
        output_of(compiler, f"-print-file-name={name}") for name in (sanitizer, "libstdc++.so")
    ]
    variables = OPTIONS | {
        "LD_PRELOAD": " ".join(first),
        "PYTHONPATH": f"{stage}{os.pathsep}{job_environment()['PYTHONPATH']}",
        # CPython does not free everything as it exits. The C++ tests look for leaks.
        "ASAN_OPTIONS": OPTIONS["ASAN_OPTIONS"] + ":detect_leaks=0",
    }
    if "tsan" in sanitizer:
        # It must see the device library's releases, or the proxy would seem to race with that.
        variables["CONFORMANCE_FLAGS"] = "-fsanitize=thread -fno-sanitize-link-runtime"
    return ["env", *(f"{name}={value}" for name, value in variables.items()), sys.executable]


def test_the_runtimes_tests(build):
    """It skips a million operations, and under TSan a job of 11 processes, to save minutes."""
    ctest = ["ctest", "--test-dir", build[0], "--output-on-failure", "-j", CORES]
    slow = "shmem_test_trees" if "tsan" in build[1] else "^$"
    output = output_of(*ctest, "-E", slow, GTEST_FILTER="-*CountersWrap/Ordered", **OPTIONS)
    assert "100% tests passed" in output


@pytest.mark.parametrize(("n_pes", "transport"), [(2, "p2p"), (3, "network")])
def test_the_conformance_suite(python, n_pes, transport):
    """Over the network it calls each function through its C symbol, and compiles no kernel."""
    bodies = [name for name in conformance_bodies(n_pes) if transport == "p2p" or "symbols" in name]
    variables = {"TILEWIRE_TRANSPORT": transport, "TILEWIRE_NUM_THREADS": "2"}
    job = run_job(n_pes, *python, job_runner.__file__, *bodies, **variables)
    assert job.returncode == 0, job.stderr
    assert job.stdout.count("passed ") == n_pes * len(bodies) > 0
