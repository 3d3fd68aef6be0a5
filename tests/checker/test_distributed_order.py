"""The checker takes from torch.distributed the order that the program made, and no other."""

from pathlib import Path

import pytest

from job_runner import run_job

PROGRAM = Path(__file__).with_name("distributed_order.py")


@pytest.mark.parametrize("backend", ["gloo", "tilewire"])
def test_calls_that_order_their_ranks(backend, tmp_path):
    job = run_job(3, "--check", PROGRAM, backend, tmp_path, GLOO_SOCKET_IFNAME="lo")
    assert job.stdout.count("found no race") == 3, job.stderr


@pytest.mark.parametrize(
    ("backend", "case"),
    [
        ("gloo", "other_groups"),
        ("gloo", "unwaited"),
        ("gloo", "other_root"),
        ("tilewire", "unwaited"),
    ],
)
def test_calls_that_do_not(backend, case, tmp_path):
    job = run_job(3, "--check", PROGRAM, backend, tmp_path, case, GLOO_SOCKET_IFNAME="lo")
    assert "tilewire check: race" in job.stderr
    assert "PE 0, host writes" in job.stderr


def test_receives_that_wait_for_each_other_are_a_deadlock(tmp_path):
    script = tmp_path / "job.py"
    script.write_text(
        "import torch, torch.distributed as dist\n"
        "dist.init_process_group('tilewire')\n"
        "dist.recv(torch.ones(2), 1 - dist.get_rank())\n"
    )
    job = run_job(2, "--check", script)
    assert "tilewire check: deadlock" in job.stderr
    assert f"{script}:3\n    waits for a receive of float32[2] from PE 1 with tag 0" in job.stderr
