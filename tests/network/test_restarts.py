"""PEs that meet at a store which outlives them, as torchrun's does when it restarts its workers."""

import socket
import subprocess
import sys

import pytest
import torch.distributed

from job_runner import finish, job_environment

PROGRAM = "import tilewire; tilewire.init(); tilewire.barrier_all()"


@pytest.fixture
def start():
    listener = socket.create_server(("127.0.0.1", 0))
    host, port = listener.getsockname()
    store = torch.distributed.TCPStore(
        host, port, is_master=True, wait_for_workers=False, master_listen_fd=listener.detach()
    )
    job = {"WORLD_SIZE": "3", "LOCAL_WORLD_SIZE": "1", "TORCHELASTIC_USE_AGENT_STORE": "True"}
    job |= {"MASTER_ADDR": host, "MASTER_PORT": str(store.port)}

    def start_pe(pe, restarts=0, timeout=60):
        own = {"RANK": pe, "TORCHELASTIC_RESTART_COUNT": restarts, "TILEWIRE_TIMEOUT": timeout}
        environment = job_environment(**job, **{name: str(own[name]) for name in own})
        command = [sys.executable, "-c", PROGRAM]
        return subprocess.Popen(command, env=environment, stderr=subprocess.PIPE, text=True)

    # The store serves until this frame ends.
    yield start_pe  # noqa: PT022


def assert_they_meet(processes):
    for result in [finish(process) for process in processes]:
        assert result.returncode == 0, result.stderr


def test_machines_may_disagree_about_the_number_of_restarts(start):
    assert_they_meet([start(pe, restarts=pe % 2) for pe in range(3)])


def test_a_job_that_has_run_leaves_nothing_in_the_way(start):
    for _ in range(2):
        assert_they_meet([start(pe) for pe in (2, 1, 0)])


@pytest.mark.parametrize("early", [(0, 1), (1, 2)])
def test_neither_does_one_that_failed_to_start(start, early):
    for result in [finish(process) for process in [start(pe, timeout=0.5) for pe in early]]:
        assert "timed out waiting for" in result.stderr
    assert_they_meet([start(pe) for pe in (2, 1, 0)])
