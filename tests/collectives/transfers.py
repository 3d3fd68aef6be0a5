"""What sends, receives and queued collectives promise, on 3 ranks. Arguments name the checks."""

import datetime
import itertools
import sys
import threading
import time
import warnings

import pytest
import torch
import torch.distributed as dist

import tilewire
from tilewire import kernels

dist.init_process_group("tilewire")
me = dist.get_rank()
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
LARGE = 3_000_000
BRIEF = datetime.timedelta(seconds=0.3)


def full(size, value, **options):
    return torch.full((size,), value, device=DEVICE, **options)


def groups_with_the_same_members():
    groups, order = [dist.new_group() for _ in range(2)], (0, 1) if me else (1, 0)
    values = [full(1, 1.0), full(1, 100.0)]
    for work in [dist.all_reduce(values[k], group=groups[k], async_op=True) for k in order]:
        work.wait()
    assert [each.item() for each in values] == [3, 300]
    if me < 2:
        values = [full(1, value * (me == 0)) for value in (1.0, 100.0)]
        post = dist.irecv if me else dist.isend
        for work in [post(values[k], 1 - me, groups[k]) for k in order]:
            work.wait()
        assert [each.item() for each in values] == [1, 100]


def a_ring_behind_an_early_receive():
    inbox = full(LARGE, 0.0)
    if me == 1:
        work = dist.irecv(inbox, 0)
        dist.send(full(LARGE, 7.0), 2)
        work.wait()
    else:
        dist.recv(inbox, (me - 1) % 3)
        dist.send(inbox, (me + 1) % 3)
    assert inbox.eq(7).all()


def transfers_that_nobody_waits_for():
    inbox, columns = full(LARGE, 0.0), full(8, 0.0).view(4, 2)
    for out, tag in ((inbox, 0), (columns[:, 1], 1)):
        dist.irecv(out, (me - 1) % 3, tag=tag)
        dist.isend(full(len(out), me + 1.0), (me + 1) % 3, tag=tag)
    dist.barrier()
    assert inbox.eq((me - 1) % 3 + 1).all()
    assert columns.tolist() == [[0, (me - 1) % 3 + 1]] * 4


def a_transfer_moves_while_its_host_is_elsewhere():
    flag = tilewire.zeros(1, torch.int32)
    if me == 0:
        work = dist.isend(full(LARGE, 5.0), 1)
        tilewire.wait_on_stream(flag, "==", 1)
        tilewire.synchronize()
        work.wait()
    elif me == 1:
        dist.recv(inbox := full(LARGE, 0.0), 0)
        assert inbox.eq(5).all()
        tilewire.signal_on_stream(flag, 1, 0)
    tilewire.barrier_all()


def tags_and_any_source():
    if me:
        for work in [dist.isend(full(2, 10 * me + tag), 0, tag=tag) for tag in (1, 2)]:
            work.wait()
        return
    for tag in (2, 1):
        senders = []
        for _ in range(2):
            senders.append(dist.recv(inbox := full(2, 0), tag=tag))
            assert inbox.tolist() == [10 * senders[-1] + tag] * 2
        assert sorted(senders) == [1, 2]


def one_failure_spoils_no_other_transfer():
    if me < 2:
        post, values = dist.irecv if me else dist.isend, full(4, 1.0 - me)
        wrong, right = post(full(3 + me, 0.0), 1 - me, tag=0), post(values, 1 - me, tag=1)
        with pytest.raises(kernels.MismatchError, match=r"float32\[3\].*float32\[4\]|4\].*3\]"):
            wrong.wait()
        assert wrong.is_completed()
        assert not wrong.is_success()
        right.wait()
        assert values.tolist() == [1] * 4


def polling_and_waits_that_time_out():
    other, values = dist.new_group(), [full(2, float(me)) for _ in range(2)]
    works = []
    if me == 0:
        works = [dist.irecv(values[0], 1), dist.all_reduce(values[1], async_op=True)]
        for work in works:
            assert not work.is_completed()
            with pytest.raises(RuntimeError, match=r"timed out after 0\.3 s"):
                work.wait(BRIEF)
    dist.barrier(other)
    if me == 1:
        dist.send(values[0], 0)
    if me:
        dist.all_reduce(values[1])
    while not all(work.is_completed() for work in works):
        time.sleep(0.001)
    assert [each[0].item() for each in values] == [max(me, 1), 3]


def futures():
    group, inbox = dist.new_group(), full(3, 0.0)
    received = dist.irecv(inbox, (me - 1) % 3, group).get_future().then(lambda f: f.value()[0] + 1)
    dist.send(full(3, 2.0), (me + 1) % 3, group)
    assert received.wait().tolist() == [3] * 3
    if DEVICE == "cpu":
        with pytest.raises(RuntimeError, match="must make the same call"):
            dist.all_reduce(full(1 + me, 0.0), group=group, async_op=True).get_future().wait()


def a_callback_that_waits_for_another_collective():
    def again(future):
        return dist.all_reduce(future.value()[0], async_op=True).get_future().wait()[0]

    for _ in range(2):
        assert dist.all_reduce(full(1, 1.0), async_op=True).get_future().then(again).wait() == 9


def repeated_calls():
    """From the second time, a call takes a shorter way, which must see each of its options."""
    for is_async, (op, total), root in itertools.product(
        (False, True), ((dist.ReduceOp.SUM, 6), (dist.ReduceOp.MAX, 3)), (0, 2)
    ):
        own, outs = full(3, me + 1.0), [full(size, me + 1.0) for size in (3, 3, 9, 1, 3)]
        works = [
            dist.all_reduce(outs[0], op, async_op=is_async),
            dist.broadcast(outs[1], root, async_op=is_async),
            dist.all_gather_into_tensor(outs[2], own, async_op=is_async),
            dist.reduce_scatter_tensor(outs[3], own, op, async_op=is_async),
            dist.all_to_all_single(outs[4], own, async_op=is_async),
        ]
        # A blocking call follows those that are queued.
        dist.all_reduce(own, op)
        for work in filter(None, works):
            work.wait()
        expected = [[total] * 3, [root + 1] * 3, sorted([1, 2, 3] * 3), [total], [1, 2, 3]]
        assert [each.tolist() for each in outs] == expected


def a_repeated_all_reduce_is_still_pytorchs():
    seen = []

    class Watching(torch.overrides.TorchFunctionMode):
        def __torch_function__(self, function, types, arguments=(), options=None):
            seen.append(function)
            return function(*arguments, **options or {})

    values, others = full(5, 1.0), dist.new_group([1, 2])
    for _ in range(2):
        assert dist.all_reduce(tensor=values) is None
    with Watching():
        dist.all_reduce(values)
    assert dist.all_reduce in seen
    with dist._coalescing_manager():
        dist.all_reduce(values)
        assert values[0] == 27
    with warnings.catch_warnings(action="ignore"):
        dist.all_reduce(values, group=others)
    assert values[0] == (162 if me else 81)
    with pytest.raises(TypeError, match=r"of type torch\.Tensor"):
        dist.all_reduce([values])


def premultiplied_sums():
    for factor in (0.5, full(1, 0.5)):
        op = dist._make_nccl_premul_sum(factor)
        dist.reduce_scatter_tensor(share := full(2, 0.0), values := full(6, me + 1.0), op)
        dist.all_reduce(values, op, async_op=True).wait()
        assert share.tolist() + values.tolist() == [3] * 8
    with pytest.raises(TypeError, match="PREMUL_SUM takes floats"):
        dist.all_reduce(full(1, 1), op)


def coalesced_calls():
    for _ in range(2):
        values = [full(size, me + 1.0) for size in (1, 2, 3)]
        with dist._coalescing_manager(device=torch.device(DEVICE), async_ops=True) as calls:
            dist.all_reduce(values[0])
            dist.all_reduce(values[1])
            dist.broadcast(values[2], 1, async_op=True)
        calls.wait()
        assert [each.tolist() for each in values] == [[6], [6, 6], [2, 2, 2]]


def collectives_end_while_python_computes():
    """This thread never lets go of the interpreter, and never waits."""
    groups, interval = [dist.new_group() for _ in range(2)], sys.getswitchinterval()
    for group in groups:
        dist.all_reduce(full(LARGE, 0.0), group=group)
    values = [full(LARGE, 1.0) for _ in range(4)]
    ends = [memoryview(each.numpy()) for each in values]
    sys.setswitchinterval(1000)
    works = [dist.all_reduce(v, group=groups[i % 2], async_op=True) for i, v in enumerate(values)]
    deadline = time.monotonic() + 20
    while any(each[-1] != 3 for each in ends):
        assert time.monotonic() < deadline
    sys.setswitchinterval(interval)
    assert all(work.wait() for work in works)


def a_monitored_barrier_names_who_is_late():
    group = dist.new_group()
    # Older releases of PyTorch let `dist.monitored_barrier` call no back end but Gloo.
    owner = dist if torch.__version__ >= "2.16" else type(group)
    owner.monitored_barrier(group, 1000 * BRIEF)
    if me < 2:
        with pytest.raises(RuntimeError, match="PE 0 has left" if me else r"ranks \[2\] did not"):
            owner.monitored_barrier(group, BRIEF)


def the_groups_timeout():
    group = dist.new_group()
    dist.all_reduce(full(1, 0.0), group=group)
    if me == 0:
        group.set_timeout(BRIEF)
        with pytest.raises(RuntimeError, match=r"a receive of .* timed out after 0\.3 s"):
            dist.recv(full(1, 0.0), 1, group)
        with pytest.raises(RuntimeError, match=r"a send of .* timed out after 0\.3 s"):
            dist.send(full(1, 9.0), 1, group)
        with pytest.raises(RuntimeError, match=r"timed out after 0\.3 s"):
            dist.all_reduce(full(1, 0.0), group=group)
        # The others could otherwise take this call for the last.
        with pytest.raises(RuntimeError, match="out of step"):
            dist.all_reduce(full(1, 0.0), group=group)
        group.set_timeout(datetime.timedelta(minutes=5))
    dist.barrier()
    # Neither transfer that timed out meets a later one.
    if me < 2:
        works = [dist.isend(full(1, 4.0), 1 - me, group)]
        works.append(dist.irecv(inbox := full(1, 0.0), 1 - me, group))
        assert [work.wait() for work in works] == [True] * 2
        assert inbox.item() == 4
    hasty = dist.new_group(timeout=BRIEF)
    if me == 0:
        with pytest.raises(RuntimeError, match=r"timed out after 0\.3 s"):
            dist.barrier(hasty)


def a_destroyed_group():
    group = dist.new_group()
    if me == 0:
        with pytest.raises(RuntimeError, match="PE 1 has left the group without sending it"):
            dist.recv(full(1, 0.0), 1, group)
    dist.destroy_process_group(group)


def groups_give_their_buffers_back():
    for value in range(700):
        group = dist.new_group()
        dist.all_reduce(values := full(3, value), group=group)
        assert values.tolist() == [3 * value] * 3
        dist.destroy_process_group(group)


def teams_on_threads():
    teams = [tilewire.team_split_strided(tilewire.TEAM_WORLD, 0, 1, 3) for _ in range(2)]
    sums = {}

    def add(team, value):
        sums[value] = {kernels.all_reduce(full(9, value), team=team)[0].item() for _ in range(300)}

    threads = [
        threading.Thread(target=add, args=each) for each in zip(teams, (1, 100), strict=True)
    ]
    for step in (threading.Thread.start, threading.Thread.join):
        for thread in threads:
            step(thread)
    assert sums == {1: {3}, 100: {300}}


def last_words():
    """Must come last. Ranks 0 and 2 exit before their sends are received, or can be."""
    if me == 0:
        dist.isend(full(LARGE, 6.0), 1)
    elif me == 2:
        dist.isend(full(1, 0.0), 0, tag=8)
    else:
        time.sleep(2)
        dist.recv(inbox := full(LARGE, 0.0), 0)
        assert inbox.eq(6).all()
        with pytest.raises(RuntimeError, match="PE 2 has left"):
            dist.recv(inbox, 2)


for name in sys.argv[1:]:
    dist.barrier()
    globals()[name]()
    print(f"passed {name}\n", end="")
