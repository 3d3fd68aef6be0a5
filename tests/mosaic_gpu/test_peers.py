"""With no GPU: kernels that reach other PEs, and the limits that a kernel tests as it runs."""

import functools
import importlib.util
import pickle

import numpy as np
import pytest

import tilewire
from job_runner import run_job
from mosaic.writer import vector
from mosaic_gpu import launched
from mosaic_gpu.emulated_job import emulate_job
from mosaic_gpu.emulator import Saved, TrapError
from mosaic_gpu.launched import MATRIX
from mosaic_gpu.peer_cases import CASES, FROM_PALLAS, PeerWriter, assert_same
from tilewire import mosaic
from tilewire.mosaic import toolkit

HAS_JAX = importlib.util.find_spec("jax") is not None
NAMES = [name for name in CASES if HAS_JAX or name not in FROM_PALLAS]
# Its emulation takes long, and reference execution has a test of its own.
QUICK = [name for name in NAMES if name != "all_gather_matmul"]
needs_ptxas = pytest.mark.skipif(not toolkit.find_ptxas("sm_90a"), reason="needs ptxas")


@functools.cache
def taken(name, count=3):
    return CASES[name](count)


@functools.cache
def compiled(name):
    return mosaic.compile(taken(name).text, "sm_90a")


@pytest.mark.parametrize("multicast", [False, True])
@pytest.mark.parametrize("name", QUICK)
def test_in_emulation(name, multicast):
    arrays = [each.copy() for each in taken(name).before]
    emulate_job(compiled(name).program, *arrays, multicast=multicast)
    for found, expected in zip(arrays, taken(name).after, strict=True):
        assert_same(found, expected)


def test_reference_execution_agrees(tmp_path):
    (tmp_path / "cases").write_bytes(pickle.dumps(list(map(taken, QUICK))))
    job = run_job(3, __file__, tmp_path / "cases")
    assert job.stdout.count("agrees") == 3 * len(QUICK), job.stderr


@pytest.mark.parametrize("name", NAMES)
def test_only_what_a_peer_reaches_must_be_symmetric(name):
    saved, case = Saved(compiled(name).program), taken(name)
    inputs = saved.inputs - saved.semaphores
    places = [each for each in range(len(saved.parameters)) if not inputs <= each < saved.inputs]
    private = [index for index, _ in enumerate(case.before) if places[index] not in saved.symmetric]
    assert tuple(private) == case.private
    assert (saved.least_pes, saved.most_pes == 3) == (
        (3, True) if name in FROM_PALLAS else (2 if name == "by_threads" else 1, False)
    )


@needs_ptxas
@pytest.mark.parametrize(
    ("name", "target", "instruction"),
    [
        ("by_threads", "sm_80", "cp.async.cg"),
        ("reductions_float8_e5m2", "sm_80", "ld.global"),
        ("copies", "sm_100a", "cp.reduce.async.bulk.tensor.5d"),
        ("reductions_bfloat16", "sm_100a", "ld_reduce.relaxed.sys.global.add.acc::f32.v4.bf16x2"),
    ],
)
def test_other_targets_assemble(name, target, instruction):
    kernel = mosaic.compile(taken(name).text, target)
    assert kernel.cubin
    assert instruction in kernel.ptx
    assert ("multimem" in kernel.ptx) == ("ld_reduce" in instruction)


@pytest.mark.skipif(not HAS_JAX, reason="needs JAX")
def test_a_pointer_to_a_peer_keeps_its_alignment():
    assert "ld_reduce.relaxed.sys.global.add.acc::f32.v4.f16x2" in compiled("reduce_scatter").ptx
    assert "multimem.st.relaxed.sys.global.v4.f32" in compiled("all_gather").ptx
    assert "st.global.v4.b32" in compiled("all_gather").ptx


@pytest.mark.parametrize(("index", "message"), list(enumerate(launched.TRAPS)))
def test_a_trap_says_why(index, message):
    if "im2col" in message:
        assert any("first window at {}" in each for each in Saved(launched.saved("trap_4")).traps)
        return
    with pytest.raises(TrapError, match=rf"\.py:\d+: {message}"):
        emulate_job(launched.saved(f"trap_{index}"), MATRIX[None].copy())


def test_what_the_compiler_can_prove_is_not_tested():
    k = PeerWriter(MATRIX[None], grid=(4, 1, 1))
    tile, start = k.shared((8, 16), "i32"), k.arith("muli", k.place("block_id"), 16)
    k.fetch(k.parameters[0], tile, (k.arith("subi", start, 1), start))
    k.start_store(tile, k.parameters[0], (0, k.arith("andi", start, 48)))
    assert "brkpt" not in mosaic.compile(k.text(), "sm_90a", assemble=False).ptx


def multimem_assembly(text):
    return lambda k, x, tile: k.assembly(text, "l", k.cast(k.on_every_pe(x), "!llvm.ptr"))


def to_another_team(k, x, tile):
    k.call("nvshmemx_mc_ptr", 1, k.cast(x, "!llvm.ptr"), to="!llvm.ptr")


def through_a_loaded_pointer(k, x, tile):
    pointer = k.op("llvm.load", k.cast(x, "!llvm.ptr"), to="!llvm.ptr")
    k.multimem_load_reduce(k.cast(pointer, x.type), to=vector(x.shape, "i32"), reduction_type=0)


REFUSED = [
    (lambda k, x, tile: k.fetch(x, tile, pe=-1), "names PE -1, which the job does not have"),
    (lambda k, x, tile: k.start_store(tile, x, (-8, 0)), "index -8, but TMA cannot store at a neg"),
    (lambda k, x, tile: k.load(k.on_every_pe(x)), "which only a multimem operation can use"),
    (lambda k, x, tile: k.on_pe(k.on_pe(x, 0), 1), "needs a place in this PE's own memory"),
    (lambda k, x, tile: k.fetch(k.on_pe(x, 0), tile), "must start at a constant place in a param"),
    (through_a_loaded_pointer, "needs a place in a parameter"),
    (to_another_team, "can multicast only to the world"),
    (multimem_assembly("multimem.st.b32 [$0], 1; st.b32 [$0], 2;"), "one `st` or `red` at a poin"),
    (lambda k, x, tile: launched.load_windows(k, x, tile, 0, 0, 2), "rows at index 2, but TMA"),
]


@pytest.mark.parametrize(("write", "message"), REFUSED)
def test_refusals(write, message):
    k = PeerWriter(MATRIX[None])
    write(k, k.parameters[0], k.shared((8, 16), "i32"))
    with pytest.raises(mosaic.CompileError, match=rf"\.py:\d+.*{message}"):
        mosaic.compile(k.text(), "sm_90a")


def test_xla_hands_a_saved_kernel_to_its_handler():
    """On the host's platform, where all but the stream is there."""
    jax = pytest.importorskip("jax")
    jax.ffi.register_ffi_target("gpu_kernel", tilewire._runtime.mosaic.gpu_xla_handler)
    call = jax.ffi.ffi_call("gpu_kernel", jax.typeof(MATRIX))
    kernel = mosaic.GpuKernel(launched.saved("doubling"))
    with jax.default_device(jax.devices("cpu")[0]):
        for program, message in [(kernel.program, "no stream"), (kernel.program[:-1], "damaged")]:
            with pytest.raises(Exception, match=message):
                call(MATRIX, program=program).block_until_ready()
    traced = jax.jit(lambda x: kernel.jax_call(x, outputs=[x], aliases={0: 0})).trace(MATRIX)
    assert "@tilewire_mosaic_gpu(" in traced.lower(lowering_platforms=("cuda",)).as_text()


def run_by_reference(cases):
    tilewire.init()
    me = tilewire.my_pe()
    for case in cases:
        arrays = [tilewire.zeros(each.shape[1:], each.dtype) for each in case.before]
        for array, before in zip(arrays, case.before, strict=True):
            array[...] = before[me]
        tilewire.barrier_all()
        mosaic.compile(case.text)(*arrays)
        tilewire.barrier_all()
        for found, expected in zip(arrays, case.after, strict=True):
            assert_same(np.asarray(found), expected[me])
        print("agrees")


if __name__ == "__main__":
    import sys

    with open(sys.argv[1], "rb") as file:
        run_by_reference(pickle.load(file))
