"""Symmetric memory and teams, from the host."""

from pathlib import Path

import numpy as np
import pytest

import tilewire
from job_runner import on_pes


def shared_kilobytes():
    return int(Path("/proc/self/status").read_text().split("RssShmem:")[1].split()[0])


@on_pes(1, 3)
def test_memory_is_zero_even_when_reused():
    for size in (1, 5000, 1_000_003):
        first = tilewire.zeros(size, np.uint8)
        first[:] = 255
        tilewire.free(first)
        second = tilewire.zeros(size, np.uint8)
        assert second.ctypes.data == first.ctypes.data
        assert not second.any()
        tilewire.free(second)


@on_pes(1)
def test_pages_are_committed_when_touched_and_given_back():
    before = shared_kilobytes()
    array = tilewire.zeros(64 << 20, np.uint8)
    assert shared_kilobytes() - before < 8 << 10
    array[:] = 1
    assert shared_kilobytes() - before > 56 << 10
    tilewire.free(array)
    assert shared_kilobytes() - before < 8 << 10


@on_pes(1, 3)
def test_a_peer_view_follows_the_strides_of_a_view():
    me, count = tilewire.my_pe(), tilewire.n_pes()
    array = tilewire.zeros((5, 7), np.int16)
    array[:] = np.arange(35).reshape(5, 7) + 100 * me
    tilewire.barrier_all()
    for pe in range(count):
        expected = np.arange(35).reshape(5, 7) + 100 * pe
        for index in (np.s_[:], np.s_[::-2, 1:], np.s_[3, ::3], np.s_[2:2]):
            np.testing.assert_array_equal(tilewire.peer_view(array[index].T, pe), expected[index].T)
    with pytest.raises(ValueError, match=f"PE {count} is out of range"):
        tilewire.peer_view(array, count)
    with pytest.raises(ValueError, match="not symmetric"):
        tilewire.peer_view(np.ones(3), 0)


@on_pes(2)
def test_a_torch_dtype_gives_a_tensor():
    import torch

    me = tilewire.my_pe()
    for shape in ((2, 3), (), (0, 4)):
        tensor = tilewire.zeros(shape, torch.bfloat16)
        assert (tensor.shape, tensor.dtype) == (shape, torch.bfloat16)
        tilewire.peer_view(tensor, 1 - me).fill_(1 + me)
        tilewire.barrier_all()
        assert torch.equal(tensor, torch.full(shape, 2 - me, dtype=torch.bfloat16))
        tilewire.free(tensor)


@on_pes(2, 3, 8)
def test_a_failed_allocation_is_an_error_on_every_pe_and_harms_nothing():
    is_last = tilewire.my_pe() == tilewire.n_pes() - 1
    kept = tilewire.zeros(3, np.int8)
    other = tilewire.zeros(3, np.int8)
    for size in (1 << 50, 1 << 70):
        with pytest.raises(tilewire.HeapFullError, match=r"heap is full.*TILEWIRE_HEAP_SIZE"):
            tilewire.zeros(size, np.int8)
    with pytest.raises(ValueError, match=r"PE 0 asks for 10 bytes and PE \d asks for 11 bytes"):
        tilewire.zeros(10 + is_last, np.int8)
    with pytest.raises(ValueError, match="differ"):
        tilewire.free(other if is_last else kept)
    with pytest.raises(ValueError, match="not the start of a live symmetric allocation"):
        tilewire.free(kept[1:])
    if is_last:
        tilewire.barrier_all()
    else:
        with pytest.raises(RuntimeError, match="called a barrier in its place"):
            tilewire.zeros(1)
    tilewire.free(other)
    with pytest.raises(ValueError, match="not the start of a live symmetric allocation"):
        tilewire.free(other)

    array = tilewire.zeros(1, np.int32)
    tilewire.peer_view(array, (tilewire.my_pe() + 1) % tilewire.n_pes())[0] = 5
    tilewire.barrier_all()
    assert array[0] == 5


@on_pes(1, 3)
def test_a_call_after_finalize_is_an_error_and_init_works_again():
    me = tilewire.my_pe()
    array = tilewire.zeros(1)
    tilewire.finalize()
    for function in (tilewire.my_pe, tilewire.barrier_all, lambda: tilewire.free(array)):
        with pytest.raises(RuntimeError, match="called after finalize"):
            function()
    tilewire.init()
    assert tilewire.my_pe() == me


@on_pes(8)
def test_teams_nest_and_may_run_backwards():
    me = tilewire.my_pe()
    odd = tilewire.team_split_strided(tilewire.TEAM_WORLD, 7, -2, 4)
    assert tilewire.team_my_pe(odd) == {7: 0, 5: 1, 3: 2, 1: 3}.get(me, -1)
    if me % 2:
        inner = tilewire.team_split_strided(odd, 1, 2, 2)
        assert tilewire.team_my_pe(inner) == {5: 0, 1: 1}.get(me, -1)
        if inner != tilewire.TEAM_INVALID:
            assert [tilewire.team_translate_pe(inner, pe, odd) for pe in range(3)] == [1, 3, -1]
            tilewire.barrier(inner)
        tilewire.team_destroy(inner)
    tilewire.team_destroy(odd)
    with pytest.raises(ValueError, match="not a team"):
        tilewire.barrier(odd)
    with pytest.raises(ValueError, match="parent team of 8 does not have"):
        tilewire.team_split_strided(tilewire.TEAM_WORLD, 1, 2, 5)
    with pytest.raises(ValueError, match="ask for different teams"):
        tilewire.team_split_strided(tilewire.TEAM_WORLD, 0, 1, 2 + (me == 1))


@on_pes(3)
def test_a_destroyed_team_makes_room_for_another():
    for round_ in range(300):
        team = tilewire.team_split_strided(tilewire.TEAM_WORLD, round_ % 2, 1, 2)
        assert (team != tilewire.TEAM_INVALID) == (0 <= tilewire.my_pe() - round_ % 2 < 2)
        tilewire.team_destroy(team)
