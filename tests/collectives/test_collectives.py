"""Runs `checks.py` on each device and transport. `pytest -m long` has every size of job."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from job_runner import finish, job_environment, start_job

HERE = Path(__file__).parent
# For each, the options of `tilewire run`, its variables, and a count that outgrows
# its slots even when divided among the PEs.
WAYS = {
    "shared memory": ([], {}, 900_000),
    "several lanes": ([], {"TILEWIRE_NUM_THREADS": "3"}, 1_400_000),
    "network": ([], {"TILEWIRE_TRANSPORT": "network"}, 2_700_000),
    "checked": (["--check"], {}, 600_000),
    "checked lanes": (["--seed", "1"], {"TILEWIRE_NUM_THREADS": "2"}, 600_000),
    "gpu": (["--device", "cuda", "--one-process"], {"TILEWIRE_TIMEOUT": "60"}, 18_000_000),
    "gpu processes": (["--device", "cuda"], {"TILEWIRE_TIMEOUT": "60"}, 600_000),
}
needs_gpu = pytest.mark.skipif(not os.path.exists("/dev/nvidiactl"), reason="there is no GPU")


def run_checks(way, n_pes, checks):
    options, variables, large = WAYS[way]
    names = checks.format(large=large // n_pes | 1).split()
    if n_pes == 1 and "mismatches" in names:
        names.remove("mismatches")
    job = finish(start_job(n_pes, *options, HERE / "checks.py", *names, variables=variables), 1800)
    assert job.returncode == 0, job.stderr
    assert job.stdout.count("passed ") == n_pes * len(names)


def everything(rounds):
    return (
        f"sizes:{{large}} layouts teams back_to_back:{rounds} mismatches bad_arguments "
        f"experts:3 tokens_sent_on products:2 layers_back_to_back:{rounds}"
    )


def empty_and_large(rounds):
    return (
        f"many_tokens back_to_back:{rounds}:0 layers_back_to_back:{rounds}:0 "
        f"large_back_to_back:{rounds}:{{large}} large_layers_back_to_back:{rounds}:{{large}}"
    )


@pytest.mark.parametrize(
    ("way", "n_pes", "checks"),
    [
        ("shared memory", 1, "back_to_back:2"),
        ("shared memory", 3, everything(300) + " types narrow_floats changing_counts many_tokens"),
        (
            "several lanes",
            2,
            "sizes:{large} back_to_back:20 mismatches layouts experts:1 products:0",
        ),
        ("network", 3, "sizes:{large} back_to_back:20 experts:1 products:0"),
        ("checked", 3, "sizes:{large} back_to_back:3 experts:1 products:0"),
        ("checked lanes", 2, "gpu_kernels back_to_back:3 sizes:{large} mismatches"),
    ],
    ids=lambda value: value if value in WAYS or isinstance(value, int) else "",
)
def test_collectives(way, n_pes, checks):
    run_checks(way, n_pes, checks)


@pytest.mark.oldest_triton
def test_the_oldest_triton_takes_the_kernels():
    run_checks("shared memory", 2, "gpu_kernels back_to_back:2")


@pytest.mark.long
@pytest.mark.parametrize("n_pes", [1, 2, 3, 4, 8])
@pytest.mark.parametrize("way", [way for way in WAYS if "gpu" not in way])
def test_every_size_of_job(way, n_pes):
    run_checks(way, n_pes, everything(10 if "checked" in way else 1000) + " types")


@pytest.mark.long
@pytest.mark.parametrize("n_pes", [1, 2, 3, 4, 8])
@pytest.mark.parametrize("way", ["shared memory", "network", "checked"])
def test_empty_and_large_back_to_back(way, n_pes):
    run_checks(way, n_pes, empty_and_large(3 if way == "checked" else 1000))


@pytest.mark.long
@pytest.mark.parametrize("way", ["shared memory", "network", "checked"])
def test_the_kernels_of_a_gpu_on_a_cpu(way):
    run_checks(way, 3, f"gpu_kernels {everything(10)} types")


@pytest.mark.long
def test_the_tiles_of_a_gpu_on_a_cpu():
    # Only checked launches of the library take descriptors on a CPU.
    run_checks("checked lanes", 3, "every_tile")


@needs_gpu
@pytest.mark.parametrize("n_pes", [1, 2, 3, 4, 8])
def test_on_a_gpu(n_pes):
    run_checks("gpu", n_pes, everything(1000) + " types every_tile graphs streams")


@needs_gpu
@pytest.mark.parametrize("n_pes", [1, 2, 3, 4, 8])
def test_empty_and_large_on_a_gpu(n_pes):
    run_checks("gpu", n_pes, empty_and_large(1000))


@needs_gpu
def test_on_a_gpu_from_processes():
    run_checks("gpu processes", 2, "sizes:{large} mismatches experts:1 products:0 graphs streams")


@needs_gpu
def test_no_collective_follows_one_that_timed_out_on_a_gpu():
    command = "--device", "cuda", HERE / "checks.py", "after_a_timeout"
    job = finish(start_job(2, *command, variables={"TILEWIRE_TIMEOUT": "15"}))
    assert job.stdout.count("passed ") == 2, job.stderr


def test_a_team_cannot_be_first(tmp_path):
    script = tmp_path / "first.py"
    script.write_text(
        "import numpy, tilewire\nfrom tilewire import kernels\ntilewire.init()\n"
        "kernels.all_reduce(numpy.ones(3), team=[tilewire.my_pe()])\n"
    )
    assert "Call tilewire.kernels.prepare() on all PEs" in finish(start_job(2, script)).stderr


def test_torch_distributed_under_torchrun():
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=3"]
    meeting = ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    job = subprocess.run(
        [*torchrun, *meeting, HERE / "torch_program.py"],
        env=job_environment(GLOO_SOCKET_IFNAME="lo"),
        capture_output=True,
        text=True,
    )
    assert job.stdout.count("agrees with Gloo") == 3, job.stderr


@pytest.mark.parametrize("seconds", [2, pytest.param(3600, marks=pytest.mark.long)])
def test_nothing_grows(seconds):
    job = finish(start_job(2, HERE / "endurance.py", seconds), seconds + 300)
    assert job.returncode == 0, job.stdout + job.stderr
