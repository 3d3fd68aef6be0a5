"""What a job on GPUs adds to the conformance suite. Each function runs on every PE."""

import itertools
import time

import numpy as np
import pytest
import torch
import triton
from examples import demo

import tilewire
from conformance import test_language
from gpu import kernels
from gpu.capturing import capture


def ring():
    me, count = tilewire.my_pe(), tilewire.n_pes()
    return (me - 1) % count, me, (me + 1) % count


def on_gpu(values):
    return torch.as_tensor(values).cuda()


def messages(rounds):
    programs, words = (16 if tilewire.current_gpu().stream else 1), 1024
    for by_put in (False, True):
        inboxes, stagings = (tilewire.zeros((programs, words), torch.int32) for _ in range(2))
        flags = tilewire.zeros((programs, 32), torch.int32)
        stale = on_gpu(np.full(programs, -1, np.int32))
        each = -(-rounds // programs)
        kernels.pass_messages[(programs,)](
            inboxes, stagings, flags, stale, each, by_put, words, num_warps=8
        )
        tilewire.barrier_all()
        assert stale.tolist() == [0] * programs
        assert flags.cpu()[:, 0].tolist() == [each] * programs


def messages_through_descriptors(rounds):
    programs, side = 16, 64
    inboxes = tilewire.zeros((programs, side, side), torch.int32)
    flags, stale = tilewire.zeros((programs, 32), torch.int32), on_gpu(np.ones(programs, np.int32))
    triton.set_allocator(lambda size, *_: torch.empty(size, dtype=torch.int8, device="cuda"))
    kernels.pass_tiles[(programs,)](inboxes, flags, stale, rounds // programs, side)
    tilewire.barrier_all()
    assert stale.tolist() == [0] * programs, stale
    assert set(inboxes.cpu().ravel().tolist()) == {rounds // programs}


def copies_at_every_alignment(warps):
    left, me, _ = ring()
    room = 1 << 15
    shapes = list(itertools.product([0, 1, 4, 15], [0, 1, 4, 8], [0, 3, 16, 31, 2048, 4099, 20011]))
    cases = [(i * room + to, start, size) for i, (to, start, size) in enumerate(shapes)]
    sources = [np.random.default_rng(pe).integers(1, 256, room, np.uint8) for pe in (me, left)]
    dest = tilewire.zeros(len(cases) * room, torch.uint8)
    kernels.put_bytes[(len(cases),)](dest, on_gpu(sources[0]), on_gpu(cases), num_warps=warps)
    tilewire.barrier_all()
    expected = np.zeros(len(dest), np.uint8)
    for to, start, size in cases:
        expected[to : to + size] = sources[1][start : start + size]
    np.testing.assert_array_equal(dest.cpu(), expected)


def demo_kernel():
    me, pes, size, block = tilewire.my_pe(), tilewire.n_pes(), demo.SIZE, demo.BLOCK
    a, b = np.random.default_rng(0).standard_normal((2, size, size), dtype=np.float32)
    mine = slice(me * size // pes, (me + 1) * size // pes)
    shards = on_gpu(a[:, mine].copy()), on_gpu(b[mine])
    c = torch.empty(size, size, device="cuda")
    tiles = size // block
    partial = tilewire.zeros((size, size), np.float32)
    ready = tilewire.zeros((tiles, tiles), np.int32)
    for count in (1, 2):
        demo.matmul_all_reduce[tiles, tiles](
            *shards, c, partial, ready, count * pes, size, size // pes, block, BLOCK_K=64
        )
        tilewire.barrier_all()
    assert np.abs(c.cpu().numpy() - a.astype(np.float64) @ b).max() < 1e-3


def tensor_cores():
    a, b = (torch.randn(shape).half() for shape in ((128, 256), (256, 128)))
    c, signal = torch.empty(128, 128, device="cuda"), on_gpu([2])
    kernels.multiply_after_wait[(1,)](signal, a.cuda(), b.cuda(), c, 256, 128, num_stages=3)
    tilewire.synchronize()
    torch.testing.assert_close(c.cpu(), 2 * a.float() @ b.float(), atol=1e-2, rtol=1e-3)


def copy_engine():
    """More requests than the ring holds."""
    programs, pieces, piece = 4, 700, 256
    size = programs * pieces * piece
    dest, signals = tilewire.zeros(size, torch.int32), tilewire.zeros(1 + programs, torch.int64)
    source, seen = (torch.empty_like(dest) for _ in range(2))
    kernels.copy_by_engine[(programs,)](dest, source, signals, seen, pieces, piece)
    tilewire.barrier_all()
    np.testing.assert_array_equal(seen.cpu(), np.arange(size) + ring()[0])
    assert signals.tolist() == [2 * programs] + [7] * programs


def heap_and_views():
    left, me, right = ring()
    large = tilewire.zeros((3, 1 << 24), torch.float32)
    assert large.is_cuda
    assert tilewire.is_symmetric(large[1:])
    tilewire.peer_view(large[:, -1], right).fill_(me + 1)
    tilewire.barrier_all()
    assert large[:, -1].tolist() == [left + 1] * 3
    tilewire.free(large)
    with pytest.raises(MemoryError, match="heap is full"):
        tilewire.zeros(1 << 42, torch.uint8)
    with pytest.raises(MemoryError, match="too little GPU memory"):
        tilewire.zeros(int(0.9 * torch.cuda.mem_get_info()[1]) // tilewire.n_pes() * 2, torch.uint8)
    assert not tilewire.zeros((3, 1 << 24), torch.float32).cpu().any()


def streams_and_graphs():
    left, me, right = ring()
    inbox, total = tilewire.zeros(1000, torch.int32), tilewire.zeros(1, torch.int32)
    signal = tilewire.zeros(1, torch.int64)
    source, pulled = on_gpu(np.full(1000, me + 1, np.int32)), torch.empty_like(inbox)

    def step():
        tilewire.put_on_stream(inbox, source, right)
        kernels.add_to_neighbour[(3,)](total, 5)
        tilewire.signal_on_stream(signal, -1, right, "add")
        tilewire.wait_on_stream(signal, "<", 0)
        tilewire.barrier_on_stream()
        tilewire.get_on_stream(pulled, inbox, right)
        tilewire.barrier_on_stream()

    step()
    tilewire.barrier_all()
    assert (set(inbox.tolist()), set(pulled.tolist())) == ({left + 1}, {me + 1})

    graph = capture(step)
    source.copy_(torch.full((1000,), me + 10))
    tilewire.barrier_all()
    for _ in range(4):
        graph.replay()
    tilewire.barrier_all()
    assert (set(inbox.tolist()), set(pulled.tolist())) == ({left + 10}, {me + 10})
    assert (total.item(), signal.item()) == (75, -5)


def autotuning():
    configs = [triton.Config({}, num_warps=warps) for warps in (1, 4)]
    kernel = tilewire.autotune(configs, key=[], trials=2)(kernels.add_to_neighbour)
    total = tilewire.zeros(1, torch.int32)
    kernel[(2,)](total, 3)
    tilewire.barrier_all()
    assert total.item() == 6


def assert_usable():
    total = tilewire.zeros(1, torch.int32)
    kernels.add_to_neighbour[(2,)](total, 4)
    kernels.meet[(3,)](on_gpu([0]))
    tilewire.barrier_all()
    assert total.item() == 8


def misuse():
    remote, local = tilewire.zeros(4, torch.int32), on_gpu(np.zeros(4, np.int32))
    for case, pe, count, message in (
        (0, 99, 1, "put: PE 99 is out of range"),
        (0, 0, -1, "put: the count -4 is negative"),
        (1, 0, 1, r"get: address 0x\w+ \(4 bytes\) is not symmetric"),
        (3, -5, 1, "PE -5 is out of range"),
        (4, 0, 1, "signal: address .* is misaligned"),
        (5, 0, 200, "200 is not a team"),
    ):
        test_language.misuse[(1,)](case, remote, local, pe, count)
        with pytest.raises(RuntimeError, match=message):
            tilewire.synchronize()
    kernels.signal_after_failure[(1,)](remote, local)
    with pytest.raises(RuntimeError, match="PE 77 is out of range"):
        tilewire.synchronize()
    with pytest.raises(ValueError, match=r"`meet` has a barrier .* of its 100000 can run at once"):
        kernels.meet[(100_000,)](local)
    tilewire.barrier_all()
    assert remote.tolist() == local.tolist() == [0] * 4
    assert_usable()


def timeout():
    """Needs a short TILEWIRE_TIMEOUT. Most of the grid has not started when the first wait ends."""
    signal, out = tilewire.zeros(1, torch.int32), on_gpu(np.zeros(256, np.int32))
    signal.copy_(torch.tensor([-3]))
    kernels.wait_then_store[(20_000,)](signal, 9, out)
    start = time.monotonic()
    message = (
        f"wait_until: PE {tilewire.my_pe()} waits for the word at {signal.data_ptr():#x} "
        "to be >= 9 and sees -3, but it timed out"
    )
    with pytest.raises(RuntimeError, match=message):
        tilewire.synchronize()
    print(f"stopped after {time.monotonic() - start:.1f} s")
    assert not out.cpu().any()
    assert_usable()


def signal_while_the_driver_is_busy(which):
    """PE 0's host is in a call that waits for its kernel, which waits for PE 1 and then copies from
    and to an ordinary tensor. Processes only.
    """
    count = 300_003
    signal, remote = tilewire.zeros(1, torch.int32), tilewire.zeros(count, torch.int32)
    out, other = on_gpu(np.arange(2 * count, dtype=np.int32)), on_gpu(np.zeros(256, np.int32))
    torch.empty(1 << 26, device="cuda")
    actions = [other.cpu, other.cumsum_, torch.cuda.empty_cache, torch.empty(1 << 24).pin_memory]
    tilewire.barrier_all()
    if tilewire.my_pe() == 0:
        kernels.wait_then_exchange[(1,)](signal, 5, remote, out, count)
        actions[which](*[0] * (which == 1))
        tilewire.synchronize()
        assert out.tolist() == 2 * list(range(count))
    elif tilewire.my_pe() == 1:
        time.sleep(2)
        tilewire.signal_on_stream(signal, 5, 0)
    tilewire.barrier_all()


def peer_leaves():
    """It must come last."""
    out = on_gpu([0])
    if tilewire.my_pe() != 0:
        tilewire.finalize()
        return
    kernels.meet[(2,)](out)
    with pytest.raises(RuntimeError, match=r"PE 0 waits for .* left the job"):
        tilewire.synchronize()
    assert out.item() == 0


def unnoticed_failure():
    remote = tilewire.zeros(4, torch.int32)
    test_language.misuse[(1,)](0, remote, remote, 99, 1)
