"""Mixed collectives of changing sizes: `endurance.py SECONDS [PAUSE]`. Nothing may grow."""

import os
import sys
import time
from pathlib import Path

import numpy as np

import tilewire
from tilewire import kernels

# Enough that the cache of plans has filled and been emptied.
WARM_ROUNDS = 400
SLACK_KIB = 4096


def usage():
    resident = int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE")
    mappings = len(Path("/proc/self/maps").read_text().splitlines())
    return resident >> 10, len(os.listdir("/proc/self/fd")), mappings


def one_round(number, exchange, gathering, scattering):
    me, n = tilewire.my_pe(), tilewire.n_pes()
    count = n * (50_000 if number % 100 == 0 else 1 + number % 4999)
    values = np.full(count, me + 1, np.float32)
    total = n * (n + 1) // 2
    assert (kernels.reduce_scatter(values) == total).all()
    assert (kernels.all_gather(values).sum(0) == total).all()
    assert kernels.all_to_all(values[:n], [1] * n, [1] * n).sum() == total
    assert (kernels.broadcast(values.copy(), number % n) == number % n + 1).all()
    assert (kernels.all_reduce(values) == total).all()

    tokens = np.ones((number % 9, 16), np.float32)
    experts = np.full((len(tokens), 1), number % n, np.int32)
    received = exchange.dispatch(tokens, experts).tokens
    assert (exchange.combine(received, tokens[:, :1]) == 1).all()
    square = np.ones((16, 16), np.float32)
    assert (scattering(gathering(tokens, square), square) == 256 * n).all()

    if number % 50 == 0:
        team = tilewire.team_split_strided(tilewire.TEAM_WORLD, 0, 1, n)
        kernels.barrier(team=team)
        tilewire.team_destroy(team)
        try:
            kernels.all_reduce(values[: 1 + me])
        except kernels.MismatchError:
            return
        raise AssertionError("a mismatch went unnoticed")


def main():
    seconds, pause = float(sys.argv[1]), float(sys.argv[2]) if sys.argv[2:] else 0
    tilewire.init()
    operations = (
        kernels.ExpertExchange(8, 16, tilewire.n_pes(), 1, np.float32),
        kernels.AllGatherGemm(8, 16, np.float32),
        kernels.GemmReduceScatter(8, 16, np.float32),
    )
    for number in range(WARM_ROUNDS):
        one_round(number, *operations)
    before, start, minutes = usage(), time.monotonic(), 0
    while kernels.all_reduce(np.array([time.monotonic() < start + seconds], np.float32)).all():
        if time.monotonic() > start + 60 * minutes:
            print(f"minute {minutes}, round {number}: {usage()}", flush=True)
            minutes += 5
        for _ in range(20):
            number += 1
            one_round(number, *operations)
        time.sleep(pause)
    after = usage()
    print(f"{number} rounds; KiB, descriptors and mappings went from {before} to {after}")
    assert after[0] < before[0] + SLACK_KIB
    assert after[1] == before[1]
    assert after[2] <= before[2] + 4


main()
