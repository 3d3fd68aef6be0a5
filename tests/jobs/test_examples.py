"""The examples that communicate, which check their own results."""

import shutil
import subprocess
import sys

import pytest

from job_runner import ROOT, job_environment, run_job

EXAMPLES = ROOT / "examples" / "communication"


@pytest.mark.oldest_triton
def test_all_reduce():
    job = run_job(3, EXAMPLES / "all_reduce.py")
    assert job.stdout.count("both sums match") == 3, job.stderr


def test_put_and_get_under_torchrun():
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    meeting = ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    command = [*torchrun, *meeting, EXAMPLES / "put_get.py"]
    job = subprocess.run(command, env=job_environment(), capture_output=True, text=True)
    assert "PE 0 was sent 1 and fetched 1" in job.stdout, job.stderr
    assert "PE 1 was sent 0 and fetched 0" in job.stdout


@pytest.mark.parametrize("kernel", ["ring.c", "ring.ll", "ring.mlir"])
def test_a_kernel_without_triton(kernel, tmp_path):
    if kernel.endswith("mlir") and not shutil.which("mlir-opt"):
        pytest.skip("needs mlir-opt")
    folder = EXAMPLES / "bitcode"
    subprocess.run([folder / "build.sh", folder / kernel, tmp_path / "ring"], check=True)
    job = run_job(3, tmp_path / "ring")
    expected = [f"PE {pe} heard from PE {(pe - 1) % 3}" for pe in range(3)]
    assert sorted(job.stdout.splitlines()) == expected, job.stderr
