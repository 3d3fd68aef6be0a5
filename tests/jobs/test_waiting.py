"""A kernel's wait that can never end is an error, and one that is only long is not."""

import threading
import time

import numpy as np
import pytest
import triton
import triton.language as tl

import tilewire
import tilewire.language as tw
from jobs.test_bootstrap import in_threads


@triton.jit
def await_signal(signal, POLLS: tl.constexpr):
    if POLLS:
        while tl.load(signal, volatile=True) < 5:
            pass
    else:
        tw.wait_until(signal, ">=", 5)


@pytest.mark.parametrize("polls", [False, True])
def test_a_pe_that_left_is_blamed_once_all_the_others_wait(polls):
    await_signal[(1,)](np.array([5], np.int32), True)

    def body():
        signal = tilewire.zeros(1, np.int32)
        if tilewire.my_pe() != 1:
            await_signal[(1,)](signal, polls)

    first, _, last = in_threads(body, [(0, 3), (1, 3), (2, 3)])
    for error in (first, last):
        assert "PE 1" in str(error)
        assert "left the job, and every remaining PE is waiting" in str(error)


def test_a_slow_sender_is_awaited_after_another_pe_has_left():
    def body():
        signal = tilewire.zeros(1, np.int32)
        if tilewire.my_pe() == 0:
            await_signal[(1,)](signal, False)
        elif tilewire.my_pe() == 2:
            time.sleep(1.5)
            tilewire.peer_view(signal, 0)[0] = 5

    assert in_threads(body, [(0, 3), (1, 3), (2, 3)]) == [None] * 3


@triton.jit
def follow_the_host(step, passed):
    while tl.load(step, volatile=True) <= tl.program_id(0):
        pass
    tl.atomic_add(passed, 1)


def test_a_grid_that_polls_but_moves_on_is_not_stuck():
    step, passed = np.zeros(1, np.int32), np.zeros(1, np.int32)

    def count_slowly():
        while step[0] < 200:
            time.sleep(0.01)
            step[0] += 1

    def body():
        if tilewire.my_pe() == 0:
            threading.Thread(target=count_slowly).start()
            follow_the_host[(200,)](step, passed)

    assert in_threads(body, [(0, 2), (1, 2)]) == [None, None]
    assert passed[0] == 200


def test_a_timeout_gives_the_wanted_and_the_seen_value(monkeypatch):
    def body():
        signal = tilewire.zeros(1, np.int32)
        signal[0] = -2
        await_signal[(1,)](signal, False)

    monkeypatch.setenv("TILEWIRE_TIMEOUT", "0.1")
    (error,) = in_threads(body, [(0, 1)])
    assert "wait_until: PE 0 waits for the word at 0x" in str(error)
    assert "to be >= 5 and sees -2, but it timed out after 0.1 s" in str(error)


@triton.jit(do_not_specialize=["callers"])
def meet(arrivals, seen, callers):
    if tl.program_id(0) < callers:
        tl.atomic_add(arrivals, 1)
        tw.barrier_all()
        tl.store(seen + tl.program_id(0), tl.atomic_add(arrivals, 0))


def test_a_grid_barrier_works_again_after_a_launch_failed_in_it(monkeypatch):
    def body():
        seen = np.zeros(4, np.int32)
        with pytest.raises(RuntimeError, match="waits for the other programs of its grid"):
            meet[(4,)](np.zeros(1, np.int32), seen, 3)
        meet[(4,)](np.zeros(1, np.int32), seen, 4)
        return seen.tolist()

    monkeypatch.setenv("TILEWIRE_TIMEOUT", "1")
    assert in_threads(body, [(0, 1)]) == [[4] * 4]
