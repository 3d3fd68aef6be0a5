import ctypes
import os
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import numpy as np
import pytest
import torch

from tilewire import _runtime

HERE = Path(__file__).parent


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    path = tmp_path_factory.mktemp("launch") / "kernels.so"
    runtime = Path(_runtime.__file__).parent / "lib" / "libtilewire.so"
    compiler = os.environ.get("CC", "cc")
    flags = ["-shared", "-fPIC", f"-I{HERE.parents[1]}", f"-Wl,-rpath,{runtime.parent}"]
    subprocess.run([compiler, *flags, HERE / "kernels.c", runtime, "-o", path], check=True)
    return ctypes.CDLL(str(path))


@pytest.fixture
def launcher(library):
    def make(name, signature, names=None):
        address = ctypes.addressof(ctypes.c_char.in_dll(library, f"{name}_kernel"))
        return _runtime.Launcher(address, signature, names)

    return make


@pytest.fixture
def slots(launcher):
    def pack(signature, values, count=None):
        out = np.zeros(len(values) if count is None else count, np.uint64)
        names = ["out", "count", *(f"x{i}" for i in range(len(signature)))]
        launch = launcher("copy_slots", ["*u64", "u64", *signature], names)
        launch(1, 1, 1, out, out.size, *values)
        return out

    return pack


@pytest.mark.parametrize("name", ["i8", "i16", "i32", "i64", "u8", "u16", "u32", "u64"])
def test_integers_fill_the_low_bytes(slots, name):
    bits = int(name[1:])
    dtype = np.dtype(f"{name[0]}{bits // 8}")
    values = [np.iinfo(dtype).min, np.iinfo(dtype).max, 0, dtype.type(5)]
    assert slots([name] * 4, values).view(dtype)[:: 64 // bits].tolist() == values
    for outside in (2**bits, -(2 ** (bits - 1)) - 1):
        with pytest.raises(OverflowError, match=f"`x0` .* {bits} bits"):
            slots([name], [outside])


@pytest.mark.parametrize(
    ("name", "dtype"),
    [
        ("fp16", torch.float16),
        ("bf16", torch.bfloat16),
        ("fp32", torch.float32),
        ("fp64", torch.float64),
    ],
)
def test_floats_round_as_in_pytorch(slots, name, dtype):
    bits = np.random.default_rng(0).integers(0, 2**32, 3000, np.uint32)
    ties = [bits & 0xFFFFF000, bits & 0xFFFF8000]
    edges = np.float32([0, -0.0, np.inf, -np.inf, 65504, 65519.9, 65520, 2**-24, 2**-25, 3.4e38])
    values = np.concatenate([np.concatenate([bits, *ties]).view(np.float32), edges])
    values = values[~np.isnan(values)]
    packed = torch.from_numpy(slots([name] * (len(values) + 1), [*values.tolist(), np.nan]))
    got = packed.view(dtype)[:: 8 // dtype.itemsize]
    expected = torch.from_numpy(values).to(dtype)
    assert torch.equal(got[:-1], expected)
    assert torch.equal(got[:-1].signbit(), expected.signbit())
    assert got[-1].isnan()


def test_pointers_are_passed_without_a_copy(slots):
    array = np.arange(10.0)[::-2]
    scalar_array = np.array(3)
    tensor = torch.arange(10)[3:]
    text = bytearray(4)
    values = [array, scalar_array, tensor, text, 2**63 + 8, np.int64(64), None]
    assert slots(["*i8"] * 7, values).tolist() == [
        array.ctypes.data,
        scalar_array.ctypes.data,
        tensor.data_ptr(),
        np.frombuffer(text, np.uint8).ctypes.data,
        2**63 + 8,
        64,
        0,
    ]


def test_tuples_are_flattened_and_constants_skipped(slots):
    signature = ["constexpr", ("i32", ("constexpr", "i1"), ()), "i1", "i64"]
    values = [(8, 9), (4, ("text", True), ()), False, 6]
    assert slots(signature, values, count=4).tolist() == [4, 1, 0, 6]


@pytest.mark.parametrize(
    ("kind", "value", "error", "message"),
    [
        ("*fp32", torch.empty(1, device="meta"), ValueError, "`x0` .* on `meta`.* CPU"),
        ("*fp32", [1.0], TypeError, "`x0` .* not list"),
        ("i32", 1.5, TypeError, "`x0` .* an integer, not float"),
        ("fp32", "1", TypeError, "`x0` .* not str"),
        (("i32", "i32"), (1,), TypeError, "`x0` .* has 1 elements"),
        (("i32",), (None,), TypeError, r"`x0`\[0\] .* not NoneType"),
        ("i128", 1, TypeError, "`x0` .* cannot be passed"),
    ],
)
def test_a_bad_argument_is_named(slots, kind, value, error, message):
    with pytest.raises(error, match=message):
        slots([kind], [value])


def test_bad_calls_are_refused(launcher, monkeypatch):
    launch = launcher("fail_third", [])
    with pytest.raises(TypeError, match="takes 0 arguments, but got 1"):
        launch(1, 1, 1, 5)
    with pytest.raises(TypeError, match="must be integers"):
        launch(1.5, 1, 1)
    for size in (-1, 2**31, 2**70):
        with pytest.raises(ValueError, match=str(size)):
            launch(1, size, 1)
    monkeypatch.setenv("TILEWIRE_NUM_THREADS", "many")
    with pytest.raises(ValueError, match=r"TILEWIRE_NUM_THREADS .*many"):
        launch(1, 1, 1)


def test_a_failed_program_raises(launcher):
    with pytest.raises(RuntimeError, match=r"k.py:4: out of range\n.*`fail_third`.*\(2, 0, 0\)"):
        launcher("fail_third", [])(8, 1, 1)


def once_waiting(flag, action):
    def watch():
        while flag[0] != 1:
            time.sleep(0.001)
        action()

    threading.Thread(target=watch, daemon=True).start()


@pytest.mark.parametrize("programs", [1, 16])
def test_ctrl_c_ends_a_wait_and_other_threads_keep_running(launcher, programs):
    launch = launcher("await_flag", ["*i32"])
    flag = np.zeros(1, np.int32)
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        once_waiting(flag, lambda: os.kill(os.getpid(), signal.SIGINT))
        with pytest.raises(KeyboardInterrupt):
            launch(programs, 1, 1, flag)
    finally:
        signal.signal(signal.SIGINT, previous)
    flag[0] = 0
    once_waiting(flag, lambda: flag.fill(2))
    launch(programs, 1, 1, flag)
    assert flag[0] == 2


@pytest.fixture
def on_signal(monkeypatch):
    """Has the handler's signal sent once a flag is 1, and ends a launch that never sees it."""
    monkeypatch.setenv("TILEWIRE_NUM_THREADS", "2")
    flag = np.zeros(1, np.int32)
    previous = signal.getsignal(signal.SIGINT)
    rescue = threading.Timer(60, flag.fill, [2])
    rescue.start()

    def install(handler):
        signal.signal(signal.SIGINT, handler)
        once_waiting(flag, lambda: os.kill(os.getpid(), signal.SIGINT))
        return flag

    yield install
    rescue.cancel()
    signal.signal(signal.SIGINT, previous)


LONG_LAUNCHES = [
    ("long_program", 1, 0),
    ("long_program", 8, 0),
    # The launching thread's own program ends at once.
    ("long_program", 2, 1),
    ("long_fiber", 8, 0),
    ("long_fiber", 2, 1),
]


@pytest.mark.parametrize(("name", "programs", "first"), LONG_LAUNCHES)
def test_ctrl_c_stops_a_program_that_only_computes(launcher, on_signal, name, programs, first):
    flag = on_signal(signal.default_int_handler)
    torch.set_flush_denormal(True)
    try:
        with pytest.raises(KeyboardInterrupt):
            launcher(name, ["*i32", "i64"])(programs, 1, 1, flag, first)
        assert sys.float_info.min / (flag[0] + 1) == 0
    finally:
        torch.set_flush_denormal(False)
    assert flag[0] == 1


@pytest.mark.parametrize(("name", "programs", "first"), LONG_LAUNCHES)
def test_a_handler_that_returns_lets_the_kernel_go_on(launcher, on_signal, name, programs, first):
    handled = []
    flag = on_signal(lambda *_: (handled.append(int(flag[0])), flag.fill(2)))
    launcher(name, ["*i32", "i64"])(programs, 1, 1, flag, first)
    assert handled == [1]


def test_ctrl_c_stops_a_grid_of_many_programs(launcher, on_signal):
    flag = on_signal(signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        launcher("short_program", ["*i32", "i64"])(2**31 - 1, 2**20, 1, flag, 0)


FAULT = """
import ctypes, faulthandler, mmap, resource, sys, tempfile
from tilewire import _runtime
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit(resource.RLIMIT_STACK, (1 << 20, 1 << 20))
library = ctypes.CDLL(sys.argv[1])
def launch(name, argument):
    address = ctypes.addressof(ctypes.c_char.in_dll(library, name + "_kernel"))
    _runtime.Launcher(address, ["*i32"])(4, 1, 1, argument)
def truncated():
    file = tempfile.TemporaryFile()
    file.truncate(4096)
    mapping = mmap.mmap(file.fileno(), 4096)
    file.truncate(0)
    return mapping
"""


def crash(library, script):
    command = [sys.executable, "-c", FAULT + script, library._name]
    return subprocess.run(command, capture_output=True, text=True, timeout=300)


@pytest.mark.parametrize("name", ["fault_program", "fault_fiber"])
@pytest.mark.parametrize(
    ("argument", "number"),
    [("8", signal.SIGSEGV), ("truncated()", signal.SIGBUS), ("b'1234'", signal.SIGSEGV)],
    ids=["stray", "truncated file", "stack overflow"],
)
def test_a_memory_fault_names_the_kernel_and_the_program(library, name, argument, number):
    result = crash(library, f"launch('{name}', {argument})")
    assert result.returncode == -number
    assert f"memory fault ({number.name} at 0x" in result.stderr
    assert f"kernel `{name}`, program (3, 0, 0)" in result.stderr
    assert "--check" in result.stderr


@pytest.mark.parametrize("is_earlier", [True, False])
@pytest.mark.parametrize("in_kernel", [True, False])
def test_pythons_fault_handler_still_runs(library, is_earlier, in_kernel):
    steps = ["faulthandler.enable()", "launch('fault_program', bytes(4))"]
    last = "launch('fault_program', 8)" if in_kernel else "ctypes.string_at(8)"
    result = crash(library, "\n".join([*(steps if is_earlier else reversed(steps)), last]))
    assert result.returncode == -signal.SIGSEGV
    assert "Fatal Python error: Segmentation fault" in result.stderr
    assert result.stderr.count("kernel `fault_program`") == in_kernel


LAUNCH = """
import ctypes, os, signal, sys
def launch():
    from tilewire import _runtime
    library = ctypes.CDLL(sys.argv[1])
    address = ctypes.addressof(ctypes.c_char.in_dll(library, "fail_third_kernel"))
    _runtime.Launcher(address, [])(2, 1, 1)
    return _runtime.num_threads()
def multiply():
    import torch
    torch.set_num_threads(3)
    assert torch.ones(1 << 20).mul(2).sum() == 1 << 21
"""

ONE_POOL = """
multiply()
threads = set(os.listdir("/proc/self/task"))
assert launch() == 3
assert threads == set(os.listdir("/proc/self/task"))
runtimes = {line.split()[-1] for line in open("/proc/self/maps") if "libgomp" in line}
assert len(runtimes) == 1, runtimes
"""

FORK_BEFORE_IMPORT = """
multiply()
if os.fork() == 0:
    signal.alarm(60)
    os._exit(launch())
assert os.waitstatus_to_exitcode(os.wait()[1]) == 3
"""


@pytest.mark.parametrize(
    "script",
    ["launch()" + ONE_POOL, FORK_BEFORE_IMPORT + ONE_POOL],
    ids=["tilewire_first", "torch_first"],
)
def test_pytorchs_thread_pool_is_shared(library, script, monkeypatch):
    monkeypatch.delenv("TILEWIRE_NUM_THREADS", raising=False)
    subprocess.run([sys.executable, "-c", LAUNCH + script, library._name], check=True, timeout=300)
