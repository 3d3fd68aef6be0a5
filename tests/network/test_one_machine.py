"""The network, forced between the PEs of one machine."""

import importlib
import re
import subprocess
import sys
from pathlib import Path

import pytest

import job_runner
from job_runner import ROOT, TESTS, job_environment, run_job
from network.hosts import need
from network.soft_nics import KINDS, each_kind, with_nics

PROGRAMS = Path(__file__).with_name("programs.py")
FORCED = {"TILEWIRE_TRANSPORT": "network"}


def conformance_bodies(n_pes):
    """The tests of the conformance suite that run on so many PEs."""
    paths = sorted((TESTS / "conformance").glob("test_*.py"))
    modules = [importlib.import_module(f"conformance.{path.stem}") for path in paths]
    return [
        test.job_name
        for module in modules
        for name, test in vars(module).items()
        if name.startswith("test")
        and n_pes in getattr(test, "counts", ())
        and not any(mark.name == "skipif" and mark.args[0] for mark in test.pytestmark)
    ]


def assert_passed(output, bodies, n_pes):
    assert len(bodies) > 5
    assert {name: output.count(f"passed {name}\n") for name in bodies} == dict.fromkeys(
        bodies, n_pes
    )


@pytest.mark.parametrize(
    "n_pes", [2, *(pytest.param(n, marks=pytest.mark.long) for n in (1, 3, 8))]
)
@pytest.mark.parametrize("setting", [FORCED, {"MORI_DISABLE_P2P": "ON"}], ids=["apart", "mapped"])
def test_the_conformance_suite(n_pes, setting):
    bodies = conformance_bodies(n_pes)
    job = run_job(n_pes, job_runner.__file__, *bodies, **setting)
    assert job.returncode == 0, job.stderr
    assert_passed(job.stdout, bodies, n_pes)


@pytest.mark.long
@each_kind
def test_the_conformance_suite_on_a_nic_in_software(kind, tmp_path):
    bodies = conformance_bodies(3)
    direct = with_nics(KINDS[kind], tmp_path) | {"TILEWIRE_NETWORK_PATH": "direct"}
    job = run_job(3, job_runner.__file__, *bodies, **FORCED, **direct)
    assert job.returncode == 0, job.stderr
    assert_passed(job.stdout, bodies, 3)


@pytest.mark.parametrize(
    ("variables", "mapped"),
    [
        (FORCED, ["[0]", "[1]"]),
        ({"MORI_DISABLE_P2P": "ON"}, ["[0, 1]"] * 2),
    ],
)
def test_what_stays_mapped(variables, mapped):
    job = run_job(2, PROGRAMS, "greet", **variables)
    expected = [f"{pe} [0, 1] {mapped[pe]}" for pe in range(2)]
    assert sorted(job.stdout.splitlines()) == expected, job.stderr


def test_a_provider_of_which_nothing_is_assumed():
    variables = {"TILEWIRE_NETWORK_PATH": "cautious", "TILEWIRE_NETWORK_DEPTH": "4"}
    job = run_job(3, PROGRAMS, "contend,stream", **FORCED, **variables)
    assert job.returncode == 0, job.stderr


def test_it_listens_on_loopback_only():
    need("ss")
    report = "import os, tilewire; tilewire.init(); print(os.getpid(), flush=True); input()"
    pe = subprocess.Popen(
        [sys.executable, "-c", report],
        env=job_environment(**FORCED),
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    )
    owner = f"pid={pe.stdout.readline().strip()},"
    sockets = subprocess.check_output(["ss", "-Htulnp"], text=True).splitlines()
    pe.communicate("\n")
    assert {line.split()[4].rpartition(":")[0] for line in sockets if owner in line} == {
        "127.0.0.1"
    }


def test_a_job_may_open_a_connection_to_each_pe_whatever_the_soft_limit():
    script = (
        "import resource as r, tilewire;"
        "r.setrlimit(r.RLIMIT_NOFILE, (100, r.getrlimit(r.RLIMIT_NOFILE)[1]));"
        "tilewire.init(); print(r.getrlimit(r.RLIMIT_NOFILE)[0] >= 100 + tilewire.n_pes())"
    )
    assert run_job(2, sys.executable, "-c", script).stdout == "True\n" * 2


def test_the_memory_of_a_pe_that_has_finished_can_still_be_read():
    job = run_job(2, PROGRAMS, "outlast", **FORCED)
    assert (job.returncode, job.stdout) == (0, "41\n"), job.stderr


@pytest.mark.parametrize(
    ("variables", "message"),
    [
        ({"FI_PROVIDER": "pigeon"}, "libfabric has no provider"),
        ({"TILEWIRE_NETWORK_DEPTH": "100"}, "must be a power of two"),
        ({"TILEWIRE_NETWORK_QUEUES": "0"}, "must be a whole number from 1 to 64"),
        (
            {"TILEWIRE_NETWORK_PATH": "direct", "TILEWIRE_NETWORK_INTERFACE": "pigeon"},
            "TILEWIRE_NETWORK_PATH=direct, but ",
        ),
        ({"TILEWIRE_NETWORK_PATH": "scenic"}, "must be auto, proxy, direct or cautious"),
    ],
)
def test_a_bad_setting_is_an_error(variables, message):
    job = run_job(1, PROGRAMS, "greet", **FORCED, **variables)
    assert job.returncode == 1
    assert re.search(message, job.stderr)


def test_moris_all_reduce_on_eight_pes_with_p2p_disabled():
    job = run_job(8, PROGRAMS.with_name("mori_all_reduce.py"), MORI_DISABLE_P2P="ON")
    assert job.stdout.count("both sums match") == 8, job.stderr


@pytest.mark.long
def test_sixty_four_pes_pass_a_barrier_and_an_all_to_all():
    need("gcc")
    command = [sys.executable, "-m", "benchmarks.network", "--scale", "64"]
    table = subprocess.check_output(command, cwd=ROOT, env=job_environment(), text=True)
    after_barrier, after_all = (float(row.split("|")[5]) for row in table.splitlines()[-2:])
    # These count descriptors, so connections are made on first use, and a barrier makes few.
    assert after_barrier < 64 < after_all
