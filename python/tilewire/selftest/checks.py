"""One check for each family of the ABI table, whatever its interface, type and scope.

Each PE acts on its right neighbour. The constants are written out from the specifications.
"""

import functools
import itertools
import operator
import time
from collections.abc import Callable
from typing import Any

import numpy as np

from tilewire.device_library import DeviceFunction
from tilewire.selftest.driver import Buffer, Driver

Check = Callable[[Driver, DeviceFunction], None]
CHECKS: dict[str, Check] = {}

# For each interface: set and add.
SIGNAL_OPS = {"native": (0, 1), "mori": (9, 10), "nvshmem": (9, 10)}
COMPARISONS = {
    "native": [operator.eq, operator.ne, operator.gt, operator.ge, operator.lt, operator.le],
    "nvshmem": [operator.eq, operator.ne, operator.gt, operator.le, operator.lt, operator.ge],
}
# A size and a start on each side, in elements. The gaps must stay as they were.
COPIES = [(0, 0, 0), (1, 1, 3), (15, 3, 16), (17, 33, 35), (16, 64, 64), (1027, 101, 87)]
SPAN = 1200


def checks(families: str) -> Callable[[Check], Check]:
    def register(check: Check) -> Check:
        CHECKS.update(dict.fromkeys(families.split(), check))
        return check

    return register


@functools.cache
def pattern(pe: int) -> np.ndarray:
    return np.random.default_rng(pe).integers(0, 256, 16 * SPAN, np.uint8)


def numbers(dtype: Any, pe: int, count: int) -> np.ndarray:
    """Values that use the whole width of their type."""
    if np.dtype(dtype).kind == "f":
        return np.random.default_rng(pe).normal(size=count).astype(dtype)
    return pattern(pe).view(dtype)[:count].copy()


def assert_equal(actual: np.ndarray, expected: np.ndarray) -> None:
    if not np.array_equal(actual, expected):
        np.testing.assert_array_equal(actual, expected)


def element_bytes(function: DeviceFunction) -> int:
    if "count" not in function.parameters:
        return 1
    return 16 if function.element == "uint128" else np.dtype(function.element).itemsize


def copy_all(
    driver: Driver, function: DeviceFunction, dest: Buffer, source: Buffer, pe: int, **more: int
) -> None:
    width = element_bytes(function)
    for size, to, start in COPIES:
        addresses = {"dest": dest.address + to * width, "source": source.address + start * width}
        driver.call(function, **addresses, bytes=size, count=size, pe=pe, **more)


def assert_copied(function: DeviceFunction, buffer: Buffer, pe: int) -> None:
    width = element_bytes(function)
    expected = np.zeros((SPAN, width), np.uint8)
    for size, to, start in COPIES:
        expected[to : to + size] = pattern(pe).reshape(-1, width)[start : start + size]
    assert_equal(buffer.read(np.uint8, expected.size), expected.ravel())


@checks("put putmem putmem_nbi put_nbi put_size_imm_nbi dma_put_nbi")
def check_put(driver: Driver, function: DeviceFunction) -> None:
    driver.local.write(pattern(driver.me))
    driver.publish(driver.remote, np.zeros_like(pattern(0)))
    copy_all(driver, function, driver.remote, driver.local, driver.right)
    if "nbi" not in function.name:
        driver.local.write(pattern(99))
    driver.complete()
    assert_copied(function, driver.remote, driver.left)


@checks("get getmem")
def check_get(driver: Driver, function: DeviceFunction) -> None:
    driver.local.write(np.zeros_like(pattern(0)))
    driver.publish(driver.remote, pattern(driver.me))
    copy_all(driver, function, driver.local, driver.remote, driver.right)
    if "nbi" in function.name:
        driver.call("tilewire_quiet")
    assert_copied(function, driver.local, driver.right)
    driver.barrier()


@checks("put_signal putmem_signal putmem_nbi_signal signal signal_op dma_put_signal_nbi")
def check_signal(driver: Driver, function: DeviceFunction) -> None:
    word = function.parameters["value"]
    big = np.iinfo(word).max // 16
    set_, add = SIGNAL_OPS[function.interface]
    driver.local.write(pattern(driver.me))
    driver.remote.write(np.zeros_like(pattern(0)))
    driver.publish(driver.signals, np.full(4, 5, word))
    first, second = (driver.signals.address + np.dtype(word).itemsize * i for i in (1, 2))
    buffers = (driver, function, driver.remote, driver.local, driver.right)
    # The empty copy signals too, and no barrier stands between the wait and the payload.
    copy_all(*buffers, address=first, value=big, op=add)
    total = 5 + len(COPIES) * big
    driver.call(f"tilewire_wait_until_{word}", address=first, compare=0, value=total)
    if "dest" in function.parameters:
        assert_copied(function, driver.remote, driver.left)
        driver.barrier()
    copy_all(*buffers, address=second, value=big + driver.me, op=set_)
    driver.complete()
    assert driver.signals.read(word, 4).tolist() == [5, total, big + driver.left, 5]


@checks("iput iget")
def check_strided(driver: Driver, function: DeviceFunction) -> None:
    dtype, is_put = function.element, function.family == "iput"
    dest, source = (driver.remote, driver.local) if is_put else (driver.local, driver.remote)
    dest.write(np.zeros(16, dtype))
    driver.publish(source, numbers(dtype, driver.me, 16))
    addresses = {"dest": dest.address, "source": source.address}
    driver.call(function, **addresses, dest_stride=3, source_stride=2, count=5, pe=driver.right)
    driver.complete()
    expected = np.zeros(16, dtype)
    expected[:15:3] = numbers(dtype, driver.left if is_put else driver.right, 16)[:10:2]
    assert_equal(dest.read(dtype, 16), expected)


@checks("p put_value")
def check_put_value(driver: Driver, function: DeviceFunction) -> None:
    dtype = np.dtype(function.element)
    driver.publish(driver.remote, np.ones(3, dtype))
    value = numbers(dtype, driver.me, 1).item()
    driver.call(function, dest=driver.remote.address + dtype.itemsize, value=value, pe=driver.right)
    driver.complete()
    assert driver.remote.read(dtype, 3).tolist() == [1, numbers(dtype, driver.left, 1).item(), 1]


@checks("g get_value")
def check_get_value(driver: Driver, function: DeviceFunction) -> None:
    dtype = np.dtype(function.element)
    driver.publish(driver.remote, numbers(dtype, driver.me, 3))
    value = driver.call(function, source=driver.remote.address + dtype.itemsize, pe=driver.right)
    assert value == numbers(dtype, driver.right, 3)[1]
    driver.barrier()


@checks("signal_fetch")
def check_signal_fetch(driver: Driver, function: DeviceFunction) -> None:
    driver.signals.write(numbers(np.uint64, 7, 1))
    assert driver.call(function, address=driver.signals.address) == numbers(np.uint64, 7, 1)[0]


def around_pivot(dtype: np.dtype) -> tuple[int, int, int]:
    """Three adjacent values, whose order is different if their signedness is mistaken."""
    pivot = 0 if dtype.kind == "i" else 1 << (8 * dtype.itemsize - 1)
    return pivot - 1, pivot, pivot + 1


@checks("test")
def check_test(driver: Driver, function: DeviceFunction) -> None:
    dtype = np.dtype(function.element)
    values = around_pivot(dtype)
    for (code, holds), value in itertools.product(enumerate(COMPARISONS["nvshmem"]), values):
        driver.signals.write(np.array([value], dtype))
        seen = driver.call(function, address=driver.signals.address, compare=code, value=values[1])
        assert seen == holds(value, values[1])


@checks(
    "wait_until wait_until_all wait_until_any signal_wait_until "
    "wait_until_equals wait_until_greater_than"
)
def check_wait(driver: Driver, function: DeviceFunction) -> None:
    """A value goes round the ring, so every PE but the first sender really has to wait."""
    dtype = np.dtype(function.parameters["value"])
    values = around_pivot(dtype)
    if "compare" in function.parameters:
        comparisons = COMPARISONS[function.interface]
    else:
        comparisons = [operator.eq if "equals" in function.family else operator.gt]
    rounds = []
    for code, holds in enumerate(comparisons):
        good = [value for value in values if holds(value, values[1])]
        bad = [value for value in values if value not in good]
        rounds += [(code, *pair) for pair in itertools.product(bad, good)]

    # Of several words only the last is awaited: the others hold already, or are skipped.
    count = 3 if "count" in function.parameters else 1
    is_any = function.family == "wait_until_any"
    others = [[before, after] if is_any else [after, after] for _, before, after in rounds]
    words = [[*rest, before][-count:] for rest, (_, before, _) in zip(others, rounds, strict=True)]
    driver.local.write(np.array([0, 1, 0], np.int32))
    skip = driver.local.address if is_any else 0
    driver.publish(driver.signals, np.array(words, dtype))
    for index, (code, _, after) in enumerate(rounds):
        first = driver.signals.address + index * count * dtype.itemsize
        last = first + (count - 1) * dtype.itemsize
        put = f"tilewire_put_value_uint{8 * dtype.itemsize}"
        send = functools.partial(driver.call, put, dest=last, value=after, pe=driver.right)
        is_first = driver.me == index % driver.count
        if is_first:
            send()
        result = driver.call(
            function, address=first, count=count, skip=skip, compare=code, value=values[1]
        )
        assert driver.signals.read(dtype, (index + 1) * count)[-1] == after
        assert function.is_void or result == (2 if is_any else after)
        if not is_first:
            send()
    driver.complete()


@checks("barrier barrier_all sync sync_all team_sync grid_barrier grid_sync")
def check_barrier(driver: Driver, function: DeviceFunction) -> None:
    """Reused at once, with a different PE late each time."""
    driver.publish(driver.signals, np.zeros(3 * driver.count, np.uint64))
    for stamp in range(1, 4):
        mine = driver.signals.address + 8 * ((stamp - 1) * driver.count + driver.me)
        if driver.me == stamp % driver.count:
            time.sleep(0.002)
        for pe in range(driver.count):
            driver.call("tilewire_put_value_uint64", dest=mine, value=stamp, pe=pe)
        if "sync" in function.family:
            driver.call("tilewire_quiet")
        driver.call(function, team=0)
        stamps = np.repeat(np.arange(1, stamp + 1), driver.count)
        assert_equal(driver.signals.read(np.uint64, stamps.size), stamps)
    driver.barrier()


@checks("quiet quiet_pe quiet_pe_qp dma_quiet fence fence_pe fence_pe_qp")
def check_ordering(driver: Driver, function: DeviceFunction) -> None:
    """A plain flag that follows a put must not overtake it."""
    size = pattern(0).size
    driver.local.write(pattern(driver.me))
    driver.signals.write(np.zeros(1, np.uint64))
    driver.publish(driver.remote, np.zeros(size, np.uint8))
    addresses = {"dest": driver.remote.address, "source": driver.local.address}
    driver.call("tilewire_put_nbi", **addresses, bytes=size, pe=driver.right)
    driver.call(function, pe=driver.right)
    flag = driver.signals.address
    driver.call("tilewire_put_value_uint64", dest=flag, value=1, pe=driver.right)
    driver.call("tilewire_wait_until_uint64", address=flag, compare=0, value=1)
    assert_equal(driver.remote.read(np.uint8, size), pattern(driver.left))
    driver.complete()


@checks("my_pe n_pes")
def check_identity(driver: Driver, function: DeviceFunction) -> None:
    assert driver.call(function) == (driver.me if function.family == "my_pe" else driver.count)


@checks("team_my_pe team_n_pes team_translate_pe")
def check_team(driver: Driver, function: DeviceFunction) -> None:
    members = list(range(driver.count - 1, -1, -2))
    team = driver.split_team(members[0], -2, len(members))
    rank = members.index(driver.me) if driver.me in members else -1
    if function.family == "team_my_pe":
        assert [driver.call(function, team=each) for each in (0, team, -1)] == [driver.me, rank, -1]
    elif function.family == "team_n_pes":
        expected = [driver.count, len(members) if rank >= 0 else -1, -1]
        assert [driver.call(function, team=each) for each in (0, team, -1)] == expected
    elif rank >= 0:
        pes = range(-1, driver.count + 1)
        outward = [driver.call(function, from_team=team, pe=pe, to_team=0) for pe in pes]
        assert outward == [dict(enumerate(members)).get(pe, -1) for pe in pes]
        inward = [driver.call(function, from_team=0, pe=pe, to_team=team) for pe in pes]
        assert inward == [members.index(pe) if pe in members else -1 for pe in pes]
    driver.destroy_team(team)


@checks("heap_base heap_bytes")
def check_heap(driver: Driver, function: DeviceFunction) -> None:
    base, size = driver.call("tilewire_heap_base"), driver.call("tilewire_heap_bytes")
    assert base <= driver.remote.address < base + size
    assert not base <= driver.local.address < base + size


@checks("atomic_owner")
def check_atomic_owner(driver: Driver, function: DeviceFunction) -> None:
    assert driver.call(function, address=driver.local.address) == -1
    for pe in filter(driver.is_mapped, range(driver.count)):
        address = driver.call("tilewire_remote_ptr", address=driver.remote.address, pe=pe)
        assert driver.call(function, address=address) == (
            pe if driver.network_owns_atomics() else -1
        )


@checks("remote_ptr ptr ptr_p2p heap_offset")
def check_pointer(driver: Driver, function: DeviceFunction) -> None:
    driver.publish(driver.remote, np.array([0, 1000 + driver.me], np.uint64))
    address = driver.remote.address + 8
    for pe in range(driver.count):
        pointer = driver.call(function, address=address, pe=pe)
        if function.family == "heap_offset":
            pointer = 0 if pointer == 1 else address + pointer
        is_carried = function.family == "heap_offset" and driver.is_carried(pe)
        assert bool(pointer) == (driver.is_mapped(pe) and not is_carried)
        if pointer:
            assert (
                driver.call("tilewire_wait_until_uint64", address=pointer, compare=3, value=0)
                == 1000 + pe
            )
    if function.family.startswith("ptr") and driver.count > 1:
        assert driver.call(function, address=driver.local.address, pe=driver.right) == 0
    driver.barrier()
