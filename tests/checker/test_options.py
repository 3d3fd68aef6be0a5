"""`--seed`, `--trace`, the pytest marker, and the host's part in a job with PyTorch or threads."""

import json
import subprocess
import sys

import pytest

from job_runner import ROOT, job_environment, run_job

PUT_GET = ROOT / "examples" / "communication" / "put_get.py"


def test_a_seed_reorders_as_far_as_the_model_allows_and_repeats():
    seeds = ["1", "2", "3", "4"]
    command = [sys.executable, "-m", "checker.orders", *seeds, *seeds]
    variables = job_environment(TILEWIRE_CHECK="1")
    job = subprocess.run(command, env=variables, capture_output=True, text=True)
    assert job.returncode == 0, job.stderr
    runs = [json.loads(line) for line in job.stdout.splitlines()]
    assert runs[: len(seeds)] == runs[len(seeds) :]
    assert len({str(run["tickets"]) for run in runs}) > 1
    assert any(any(run["unfenced"]) for run in runs)
    assert not any(any(run["fenced"]) for run in runs)


def test_a_trace_has_an_arrow_from_each_signal_to_its_wait(tmp_path):
    path = tmp_path / "trace.json"
    job = run_job(2, "--seed", 5, "--trace", path, PUT_GET)
    assert job.returncode == 0, job.stderr
    events = json.loads(path.read_text())["traceEvents"]

    def innermost_slice(point):
        around = [
            each
            for each in events
            if (each["ph"], each["pid"], each["tid"]) == ("X", point["pid"], point["tid"])
            and each["ts"] <= point["ts"] <= each["ts"] + each["dur"]
        ]
        return min(around, key=lambda each: each["dur"])

    starts = {each["id"]: innermost_slice(each) for each in events if each["ph"] == "s"}
    ends = {each["id"]: innermost_slice(each) for each in events if each["ph"] == "f"}
    arrows = [(s["pid"], s["name"], ends[n]["pid"], ends[n]["name"]) for n, s in starts.items()]
    assert sorted(arrows) == [
        (1, "put_signal", 2, "wait_until"),
        (2, "put_signal", 1, "wait_until"),
    ]
    assert all(each["args"]["source"].startswith(f"{PUT_GET}:") for each in ends.values())
    assert {"PE 0", "PE 1"} <= {each["args"]["name"] for each in events if each["ph"] == "M"}
    assert {"exchange", "get", "barrier"} <= {each["name"] for each in events}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--trace", "missing/trace.json"], "missing/trace.json: No such file"),
        (["--check", "--device", "cuda"], "runs kernels on the CPU"),
    ],
)
def test_bad_options_are_refused(options, message):
    job = run_job(1, *options, PUT_GET)
    assert job.returncode != 0
    assert message in job.stderr


MARKED = """
import numpy as np, pytest, tilewire

@pytest.mark.tilewire(n_pes=2)
@pytest.mark.parametrize("synchronised", [True, False])
def test_ring(synchronised):
    inbox = tilewire.zeros(4, np.float32)
    tilewire.peer_view(inbox, 1 - tilewire.my_pe())[:] = tilewire.n_pes()
    if synchronised:
        tilewire.barrier_all()
    assert inbox.sum() == 8 or not synchronised
"""


def test_the_marker_runs_a_test_on_checked_pes(tmp_path):
    (tmp_path / "test_marked.py").write_text(MARKED)
    job = subprocess.run(
        [sys.executable, "-m", "pytest", "-p", "tilewire.checking.pytest_plugin"],
        env=job_environment(PYTEST_DISABLE_PLUGIN_AUTOLOAD="1"),
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert "1 failed, 1 passed" in job.stdout, job.stdout
    assert "FAILED test_marked.py::test_ring[False]" in job.stdout
    assert "tilewire check: race" in job.stdout
    assert f"read at {tmp_path / 'test_marked.py'}:11" in job.stdout


TORCH = """
import threading, time, torch, torch.distributed as dist, tilewire
from checker.corpus.host import receive

tilewire.init()
dist.init_process_group("gloo")
other = 1 - tilewire.my_pe()
box, flag = tilewire.zeros(8, torch.int32), tilewire.zeros(1, torch.int32)
tilewire.peer_view(box, other).fill_(3)
dist.barrier()
assert box.sum().item() == 24

threading.Timer(0.5, flag.__setitem__, [0, 1]).start()
receive[(1,)](torch.empty(8, dtype=torch.int32), box, flag)
tilewire.barrier_all()
print("no report so far", flush=True)
tilewire.barrier_all()

tilewire.peer_view(box, other).copy_(torch.ones(8))
torch.equal(box, box + 1)
"""


def test_tensors_foreign_barriers_and_threads_take_part(tmp_path):
    script = tmp_path / "job.py"
    script.write_text(TORCH)
    job = run_job(2, "--check", script, GLOO_SOCKET_IFNAME="lo")
    assert job.stdout.count("no report so far") == 2, job.stderr
    assert "tilewire check: race" in job.stderr
    assert f"writes: write at {script}:19" in job.stderr
    assert f"reads: read at {script}:20" in job.stderr
