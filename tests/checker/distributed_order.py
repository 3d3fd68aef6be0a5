"""PE 0 writes a buffer and PE 2 reads it, with calls of torch.distributed between them.

The arguments are a back end and the names of the cases. Those of `ORDERED` must pass.
"""

import sys
import time
from pathlib import Path

import torch
import torch.distributed as dist

import tilewire

dist.init_process_group(sys.argv[1])
tilewire.init()
me, one = dist.get_rank(), torch.ones(1)
first_two, ends = dist.new_group([0, 1]), dist.new_group([0, 2])
alone = dist.new_group([2])


def message(source):
    if me == 0:
        dist.send(one, 2)
    elif me == 2:
        dist.recv(one, source)


def polled():
    work = dist.all_reduce(one, async_op=True)
    while not work.is_completed():
        time.sleep(0.001)


def unwaited():
    """The collective is over by the time of the read, which the program cannot know."""
    work = dist.all_reduce(one, async_op=True)
    time.sleep(2)
    return work


ORDERED = {
    "barrier": dist.barrier,
    "subgroup": lambda: me != 1 and dist.all_reduce(one, group=ends),
    "waited": lambda: dist.all_reduce(one, async_op=True).wait(),
    "future": lambda: dist.all_reduce(one, async_op=True).get_future().then(str).wait(),
    "polled": polled,
    "broadcast": lambda: dist.broadcast(one, 0),
    "reduce": lambda: dist.reduce(one, 2),
    "objects": lambda: dist.all_gather_object([None] * 3, me),
    "message": lambda: message(0),
    "any_source": lambda: message(None),
}
UNORDERED = {
    "other_groups": lambda: dist.all_reduce(one, group=alone if me == 2 else first_two),
    "unwaited": unwaited,
    "other_root": lambda: dist.broadcast(one, 1),
}

for name in sys.argv[3:] or ORDERED:
    box, written = tilewire.zeros(4, torch.float32), Path(sys.argv[2], name)
    dist.all_reduce(one)
    if me == 0:
        tilewire.peer_view(box, 2).fill_(1)
        written.touch()
    # The checker knows nothing of files, so this only fixes the timing.
    while not written.exists():
        time.sleep(0.01)
    work = (ORDERED | UNORDERED)[name]()
    if me == 2:
        assert box.sum().item() == 4
    if isinstance(work, dist.Work):
        work.wait()
print(f"PE {me} found no race\n", end="")
