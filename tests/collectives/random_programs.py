"""Seeded programs of sends, receives and collectives, on several groups and threads.

Each runs on the back end and then on Gloo, and every tensor must end the same.
"""

import itertools
import random
import sys
from concurrent.futures import ThreadPoolExecutor

import torch
import torch.distributed as dist

dist.init_process_group("tilewire")
me, n = dist.get_rank(), dist.get_world_size()
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
# The largest outgrows a mailbox, and a collective's slot.
SIZES = [1, 5, 1000, 40_000, 400_000]
COLLECTIVES = ["all_reduce", "broadcast", "all_gather", "reduce_scatter", "all_to_all", "barrier"]


def draw_program(seed):
    """Gives the members of each group, and for each thread its phases. A phase is a list of calls
    for each of the thread's groups.
    """
    rng = random.Random(seed)
    groups = [list(range(n))] * 2
    groups += [sorted(rng.sample(range(n), rng.randint(2, n))) for _ in range(3)]
    owners = [rng.randrange(2) for _ in groups]
    numbers = itertools.count()

    def draw_call(members):
        kind = rng.choice([*COLLECTIVES, *["message"] * 6])
        return kind, next(numbers), rng.choice(SIZES), *rng.sample(members, 2), rng.randrange(3)

    def draw_phase(thread):
        own = [index for index, owner in enumerate(owners) if owner == thread]
        return {k: [draw_call(groups[k]) for _ in range(rng.randrange(7))] for k in own}

    return groups, [[draw_phase(thread) for _ in range(3)] for thread in range(2)]


def start(call, group, device, blocks=False):
    """Gives the work, and the tensor that it fills."""
    kind, number, size, first, second, tag = call
    parts, options = dist.get_world_size(group), {"group": group, "async_op": not blocks}

    def values(count):
        return ((torch.arange(count) * (me + 1) + number) % 251).float().to(device)

    own = values(size)
    if kind == "message":
        if me not in (first, second):
            return None, own
        post, peer = (dist.isend, second) if me == first else (dist.irecv, first)
        return post(own, peer, group, tag), own
    if kind == "all_gather":
        return dist.all_gather_into_tensor(out := values(size * parts), own, **options), out
    if kind == "all_to_all":
        out = values(size * parts)
        return dist.all_to_all_single(out, values(size * parts) + 1, **options), out
    if kind == "reduce_scatter":
        return dist.reduce_scatter_tensor(own, values(size * parts), **options), own
    if kind == "broadcast":
        return dist.broadcast(own, first, **options), own
    if kind == "all_reduce":
        return dist.all_reduce(own, **options), own
    return dist.barrier(**options), own


def run_thread(seed, phases, members, groups, device):
    """A group's calls keep their order. All else is in an order that only this rank has."""
    rng, results = random.Random(f"{seed} {me}"), []
    for phase in phases:
        own = {k: list(calls) for k, calls in phase.items() if me in members[k]}
        order = [k for k, calls in own.items() for _ in calls]
        rng.shuffle(order)
        started = [start(own[k].pop(0), groups[k], device) for k in order]
        for work, _ in rng.sample(started, len(started)):
            if work is not None:
                work.wait()
        results += [tensor for _, tensor in started]
        for k in own:
            results.append(start(("all_reduce", k, 3, 0, 0, 0), groups[k], device, True)[1])
    return results


def run(seed, backend, device):
    members, threads = draw_program(seed)
    groups = [dist.new_group(ranks, backend=backend) for ranks in members]
    with ThreadPoolExecutor() as pool:
        running = [pool.submit(run_thread, seed, each, members, groups, device) for each in threads]
        results = [tensor for thread in running for tensor in thread.result()]
    dist.barrier()
    for ranks, group in zip(members, groups, strict=True):
        if me in ranks:
            dist.destroy_process_group(group)
    return results


for seed in range(*map(int, sys.argv[1:])):
    ours, theirs = run(seed, "tilewire", DEVICE), run(seed, "gloo", "cpu")
    torch.testing.assert_close(ours, theirs, rtol=0, atol=0, check_device=False, msg=f"seed {seed}")
dist.destroy_process_group()
print(f"rank {me} agrees with Gloo\n", end="")
