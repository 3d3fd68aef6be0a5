"""The ways to start a job without `tilewire run`."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tilewire
from job_runner import finish, job_environment

GREET = "import tilewire as t; t.init(); t.barrier_all(); print(t.my_pe(), t.n_pes())"


def start(source, **variables):
    return subprocess.Popen(
        [sys.executable, "-c", source],
        env=job_environment(**variables),
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def in_threads(body, identities):
    """What each thread's `body` returned or raised, as a PE of one new job."""
    name = tilewire.unique_id()

    def run(identity):
        try:
            tilewire.init(name, *identity)
            return body()
        except (RuntimeError, ValueError) as error:
            return error
        finally:
            tilewire.finalize()

    with ThreadPoolExecutor(len(identities)) as pool:
        return list(pool.map(run, identities))


def test_a_lone_process_is_one_pe():
    assert finish(start(GREET)).stdout == "0 1\n"


@pytest.mark.parametrize(
    ("rank", "size", "name"),
    [
        ("RANK", "WORLD_SIZE", "MASTER_PORT"),
        ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", "PMIX_NAMESPACE"),
        ("SLURM_PROCID", "SLURM_STEP_NUM_TASKS", "SLURM_JOB_ID"),
    ],
)
def test_a_launchers_variables_are_enough(rank, size, name):
    job = {size: "2", name: tilewire.unique_id().decode()}
    processes = [start(GREET, **job, **{rank: str(pe)}) for pe in (1, 0)]
    assert [finish(process).stdout for process in processes] == ["1 2\n", "0 2\n"]


def test_threads_of_one_process_can_be_pes():
    def body():
        array = tilewire.zeros(1, np.int32)
        tilewire.peer_view(array, (tilewire.my_pe() + 1) % 3)[0] = 10 + tilewire.my_pe()
        tilewire.barrier_all()
        return array

    # The arrays outlive their job.
    assert np.concatenate(in_threads(body, [(0, 3), (1, 3), (2, 3)])).tolist() == [12, 10, 11]


def test_a_barrier_of_several_rounds_lets_nobody_through_early():
    count = 70

    def body():
        stamps = tilewire.zeros(1, np.int64)
        views = [tilewire.peer_view(stamps, pe) for pe in range(count)]
        least = []
        for stamp in range(1, 4):
            stamps[0] = stamp
            tilewire.barrier_all()
            least.append(min(int(view[0]) for view in views))
        return least

    assert in_threads(body, [(pe, count) for pe in range(count)]) == [[1, 2, 3]] * count


def test_pes_that_disagree_about_the_job_are_told():
    for error in in_threads(tilewire.my_pe, [(0, 2), (1, 3)]):
        assert "PE 1 expects 3 PEs, but PE 0 expects 2" in str(error)


def test_a_killed_peer_is_named_with_no_launcher():
    source = f"""
import os, tilewire
tilewire.init({tilewire.unique_id()}, int(os.environ["PE"]), 2)
tilewire.my_pe() and os.kill(os.getpid(), 9)
tilewire.barrier_all()
"""
    survivor, victim = (start(source, PE=pe) for pe in "01")
    assert "PE 1 has left the job" in finish(survivor).stderr
    assert finish(victim).returncode == -9


@pytest.mark.parametrize(
    ("variables", "message"),
    [
        ({"TILEWIRE_HEAP_SIZE": "lots"}, "TILEWIRE_HEAP_SIZE must be a size"),
        ({"TILEWIRE_HEAP_SIZE": "1000000T"}, "symmetric heap of"),
        ({"TILEWIRE_TIMEOUT": "0"}, "TILEWIRE_TIMEOUT must be a positive number"),
        ({"TILEWIRE_TRANSPORT": "pigeon"}, "must be auto, p2p or network"),
        ({"RANK": "2", "WORLD_SIZE": "2", "MASTER_PORT": "1"}, "PE 2 is out of range"),
        ({"RANK": "0", "WORLD_SIZE": "2"}, "MASTER_PORT is not"),
        (
            {"RANK": "1", "WORLD_SIZE": "2", "MASTER_PORT": "0", "TILEWIRE_TIMEOUT": "0.05"},
            "timed out waiting for PE 0",
        ),
    ],
)
def test_a_bad_setting_is_an_error(variables, message, monkeypatch):
    tilewire.finalize()
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    with pytest.raises((RuntimeError, ValueError), match=message):
        tilewire.init()
    assert not tilewire.is_initialized()


@pytest.mark.parametrize("call", ["barrier_all()", "zeros(4)", "team_my_pe(0)"])
def test_a_call_before_init_is_an_error(call):
    job = finish(start(f"import tilewire; tilewire.{call}"))
    assert "called before init. Call tilewire.init() first." in job.stderr


def test_an_interrupt_ends_a_host_wait():
    source = """
import signal, threading, tilewire
name = tilewire.unique_id()
threading.Thread(target=tilewire.init, args=(name, 1, 2)).start()
tilewire.init(name, 0, 2)
signal.signal(signal.SIGALRM, signal.default_int_handler)
signal.setitimer(signal.ITIMER_REAL, 0.1)
tilewire.barrier_all()
"""
    assert "KeyboardInterrupt" in finish(start(source)).stderr
