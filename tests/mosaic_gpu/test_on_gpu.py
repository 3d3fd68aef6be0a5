"""Launches that need a Hopper GPU. One is enough, and with none these are skipped."""

import functools
import importlib.util
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tilewire
from job_runner import job_environment, run_job
from mosaic_gpu import launched
from mosaic_gpu.launched import MATRIX, ROWS, saved
from mosaic_gpu.running import has_hopper
from tilewire import mosaic

pytestmark = pytest.mark.skipif(not has_hopper(), reason="there is no Hopper GPU")

HERE = Path(__file__).parent
ADDED = ROWS + (ROWS + 1) * np.array([[0], [1], [2], [0]])


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


@pytest.fixture
def jax():
    jax = pytest.importorskip("jax")
    if jax.default_backend() != "gpu":
        pytest.skip("JAX has no CUDA")
    return jax


def kernel_named(name):
    return mosaic.GpuKernel(saved(name))


@pytest.fixture(scope="module")
def run_client(tmp_path_factory):
    package, folder = Path(tilewire.__file__).parent, tmp_path_factory.mktemp("client")
    triton = Path(importlib.util.find_spec("triton").origin).parent
    driver = [f"-I{triton}/backends/nvidia/include", "-l:libcuda.so.1"]
    driver += [f"-L{each}" for each in os.environ.get("LD_LIBRARY_PATH", "").split(":") if each]
    runtime = [f"-I{package}/include", f"-L{package}/lib", f"-Wl,-rpath,{package}/lib"]
    compiler, program = shutil.which("cc") or "clang-22", folder / "client"
    build = [compiler, HERE / "client.c", *driver, *runtime, "-ltilewire", "-o", program]
    subprocess.run(build, check=True)

    def run(name):
        (folder / name).write_bytes(saved(name))
        return subprocess.run([program, folder / name], capture_output=True, text=True, timeout=60)

    return run


@pytest.mark.parametrize("name", ["doubling", "only_ptx", "sm_80"])
def test_the_c_interface(run_client, name):
    assert bool(kernel_named(name).cubin) == (name != "only_ptx")
    client = run_client(name)
    assert (client.stdout, client.stderr) == (f"{4 * MATRIX[-1, -1]}\n", "")


def test_printing(run_client):
    lines = [f"x[{index}]: {value} 100%" for index, value in enumerate(MATRIX[1])]
    printed = run_client("printing").stdout.splitlines()
    assert set(printed) == {*lines, "005% ffffffff 1.50", str(MATRIX[-1, -1])}


def test_a_kernel_for_another_gpu(run_client, torch):
    message = "`kernel` was compiled for sm_100a, but GPU 0 is sm_90"
    assert run_client("sm_100a").stderr == message + "\n"
    matrix = torch.from_numpy(MATRIX).cuda()
    with pytest.raises(RuntimeError, match=message):
        kernel_named("sm_100a")(matrix)
    with pytest.raises(TypeError, match="must be a PyTorch tensor on a GPU, not one on cpu"):
        kernel_named("doubling")(matrix.cpu())
    kernel_named("doubling")(matrix)
    assert_array_equal(matrix.cpu(), 2 * MATRIX)


@pytest.mark.parametrize(("index", "message"), list(enumerate(launched.TRAPS)))
def test_a_trap_says_why(run_client, index, message):
    client = run_client(f"trap_{index}")
    assert client.returncode == 1
    assert re.search(rf"`kernel` has trapped: .*\.py:\d+: {message}", client.stderr)


def test_the_launch_after_a_trap_raises_its_cause():
    script = """
import pytest, torch
from mosaic_gpu.launched import MATRIX, saved
from tilewire import mosaic
kernel, matrix = mosaic.GpuKernel(saved("trap_0")), torch.from_numpy(MATRIX).cuda()
kernel(matrix)
pytest.raises(RuntimeError, torch.cuda.synchronize)
pytest.raises(RuntimeError, kernel, matrix).match("starts its rows at index 6")
"""
    subprocess.run([sys.executable, "-c", script], env=job_environment(), check=True, timeout=120)


def test_a_cluster_of_16_blocks(torch):
    out = torch.zeros((32, 64, 64), dtype=torch.int32, device="cuda")
    kernel_named("large_cluster")(torch.from_numpy(MATRIX).cuda(), out)
    assert_array_equal(out.cpu(), [MATRIX] * 32)


def test_an_aliased_output(torch):
    kernel, x = kernel_named("aliased"), torch.from_numpy(ROWS).cuda()
    out = torch.zeros_like(x)
    kernel(x, x + 1, out)
    assert_array_equal(out.cpu(), ADDED)
    assert_array_equal(x.cpu(), ROWS)
    kernel(x, x + 1, x)
    assert_array_equal(x.cpu(), ADDED)


def test_a_scoped_semaphore_starts_at_zero(torch):
    kernel, x = kernel_named("semaphore"), torch.from_numpy(ROWS).cuda()
    stream = torch.cuda.Stream()
    for chosen in (None, None, stream, stream):
        out = torch.zeros_like(x)
        torch.cuda.synchronize()
        kernel(x, out, stream=chosen)
        torch.cuda.synchronize()
        assert_array_equal(out.cpu(), 3 * ROWS)


def test_a_graph_captures_even_a_first_launch(torch):
    add, triple = kernel_named("aliased"), kernel_named("semaphore")
    x, y, added, out = (torch.zeros(ROWS.shape, device="cuda") for _ in range(4))
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        add(x, y, added)
        triple(added, out)
    del add, triple
    for factor in (1, 2, 3):
        x.copy_(torch.from_numpy(factor * ROWS))
        y.copy_(torch.from_numpy(factor * (ROWS + 1)))
        graph.replay()
        assert_array_equal(out.cpu(), 3 * factor * ADDED)


@pytest.mark.parametrize("options", [{"xla_gpu_graph_min_graph_size": size} for size in (1, 999)])
def test_inside_jit(jax, options):
    """With and without XLA's graphs, between operations of its own on the same stream."""
    jit = functools.partial(jax.jit, compiler_options=options)
    add, triple = kernel_named("aliased").jax_call, kernel_named("semaphore").jax_call
    chain = jit(lambda x: triple(add(x, x + 1)) - x)
    for _ in range(3):
        assert_array_equal(chain(ROWS), 3 * ADDED - ROWS)
    double = functools.partial(kernel_named("doubling").jax_call, outputs=[MATRIX], aliases={0: 0})
    loop = jit(lambda x: jax.lax.fori_loop(0, 10, lambda _, x: double(x) + 1, x))
    for start in range(3):
        assert_array_equal(loop(MATRIX + start), 1024 * (MATRIX + start) + 1023)


def test_errors_inside_jit(jax):
    with pytest.raises(Exception, match=r"must have the shape \(4, 128\), not \(2, 128\)"):
        jax.jit(kernel_named("aliased").jax_call)(ROWS, ROWS[:2]).block_until_ready()
    call = functools.partial(kernel_named("sm_100a").jax_call, outputs=[MATRIX], aliases={0: 0})
    with pytest.raises(Exception, match="was compiled for sm_100a, but GPU 0 is sm_90"):
        jax.jit(call)(MATRIX).block_until_ready()


@pytest.fixture(scope="module")
def run_on_pes(tmp_path_factory):
    folder = os.environ.get("CARRIED_KERNELS")
    if folder is None:
        launched.save(folder := tmp_path_factory.mktemp("kernels"))

    def run(count, flags, functions, **variables):
        command = ["--timeout", 60, "--device", "cuda", *flags, HERE / "job_on_gpu.py", *functions]
        job = run_job(count, *command, CARRIED_KERNELS=str(folder), **variables)
        assert job.stdout.count("passed ") == count * len(functions), job.stdout + job.stderr

    return run


@pytest.mark.parametrize("count", launched.JOB_SIZES)
def test_peers_as_threads(run_on_pes, count):
    run_on_pes(count, ["--one-process"], ["cases", "back_to_back"])


def test_peers_as_processes(run_on_pes):
    run_on_pes(2, [], ["mistakes", "cases", "on_two_streams"])


def test_a_peer_that_is_not_mapped(run_on_pes):
    run_on_pes(2, [], ["over_the_network"], TILEWIRE_TRANSPORT="network")
