"""The network from a GPU's kernels. The first tests need no GPU."""

import re

import pytest

from gpu import test_compile, test_on_gpu
from gpu.test_runtime import folder, run_on_fake  # noqa: F401

needs_gpu = test_on_gpu.pytestmark


@pytest.fixture
def forced(monkeypatch):
    monkeypatch.setenv("TILEWIRE_TRANSPORT", "network")


@pytest.mark.oldest_triton
@pytest.mark.usefixtures("forced")
@pytest.mark.parametrize("target", ["sm_90a", "gfx942"])
def test_the_network_is_one_function(target, tmp_path):
    compiled = test_compile.compile_for(target, *test_compile.SUITE["messages"])
    functions = re.findall(r"^define .*?@(\w+)", compiled.asm["llir"], re.MULTILINE)
    assert len(functions) == 2
    assert functions[0] == "pass_messages"
    assert "carry" in functions[1]
    if target == "sm_90a":
        assert test_compile.resources(compiled, tmp_path)["LOCAL"] == 0


def test_a_copy_on_a_stream_refuses_pageable_memory(run_on_fake):  # noqa: F811
    job = run_on_fake("cuda", TILEWIRE_TRANSPORT="network", TILEWIRE_HEAP_SIZE="1M")
    assert job.returncode == 1
    assert "put_on_stream: a copy over the network needs a local buffer in GPU" in job.stderr


@needs_gpu
@test_on_gpu.modes
@pytest.mark.usefixtures("forced")
@pytest.mark.parametrize(
    "checks",
    [
        "conformance_checks.c_symbols:1",
        "conformance_checks.c_symbols:4",
        "conformance_checks.triton_functions:4",
        "conformance_checks.languages:4",
        "runtime_checks.copies_at_every_alignment:4 runtime_checks.copy_engine "
        "runtime_checks.messages:64 runtime_checks.streams_and_graphs runtime_checks.peer_leaves",
    ],
    ids=lambda checks: checks.split()[0],
)
def test_through_the_proxy(checks, mode):
    # One PE may wait a minute while the other assembles the kernels that are written in C.
    test_on_gpu.run_checks(2, mode, *checks.split(), timeout=240 if "c_symbols" in checks else 40)


@needs_gpu
@pytest.mark.usefixtures("forced")
def test_the_proxy_copies_while_the_program_is_blocked_in_the_driver():
    checks = [f"runtime_checks.signal_while_the_driver_is_busy:{which}" for which in range(4)]
    test_on_gpu.run_checks(2, "processes", *checks, timeout=40)


@needs_gpu
def test_mapped_pes_whose_traffic_takes_the_network(monkeypatch):
    monkeypatch.setenv("MORI_DISABLE_P2P", "ON")
    checks = ["conformance_checks.languages:4", "runtime_checks.streams_and_graphs"]
    test_on_gpu.run_checks(2, "threads", *checks, timeout=40)
