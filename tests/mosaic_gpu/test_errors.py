"""What cannot be compiled or launched is refused, with its cause and its line."""

import re
import subprocess
import sys
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

import tilewire
from conformance.drivers import CLANG
from mosaic.writer import WGMMA_LAYOUT, Writer, numbers, vector
from mosaic_gpu.emulator import Saved
from tilewire import cli, mosaic
from tilewire.mosaic import toolkit

HERE = Path(__file__).parent
STRIDED = "#mosaic_gpu.WGStridedFragLayout<[64, 64], 4>"
X = numbers((64, 64), np.float16)


def product(k, b=None):
    tile, zero = k.staged(k.parameters[0]), k.constant(0.0, "vector<64x64xf32>")
    return k.wgmma(zero, tile, b or tile, to=zero.type)


def conflict(k):
    total = product(k)
    k.layout_cast(total, to=total.type, new_layout=STRIDED, strict=True)


def unknown_start(k):
    tile = k.shared((128, 64), "f16", "tile<[8, 64]>", "swizzle<128 : i32>")
    product(k, k.view(tile, (k.place("block_id"), 0), (64, 64)))


def unoptimized(k):
    tile = k.shared((64, 128), "f16", "tile<[8, 64]>")
    k.load(k.view(tile, (0, k.place("block_id")), (64, 64)))


def crowded(k):
    k.shared((226, 1024), "i8")
    tile = k.load(k.parameters[0])
    for layout in (STRIDED, WGMMA_LAYOUT):
        tile = k.layout_cast(tile, to=tile.type, new_layout=layout)


def choosing_tiles(k):
    tiles = [k.shared((64, 64), "f16", f"swizzle<{each} : i32>") for each in (64, 128)]
    k.op("arith.select", k.constant(1, "i1"), *tiles, to=tiles[0].type)


def vector_in_a_warp(k):
    with k.region("mosaic_gpu.warp_map"):
        k.constant(1, "vector<32xi32>")


def tracked_by_the_leader(k):
    how = "#mosaic_gpu.copy_replicated"
    k.fetch(k.parameters[0], k.shared((64, 64), "f16"), collective=[0], leader_tracked=how)


def fetching(shape, start=(0, 0), *transforms):
    return lambda k: k.fetch(k.parameters[0], k.shared(shape, "f16", *transforms), start)


REFUSED = [
    (
        conflict,
        r"layout_cast' op needs the layout <lanes \(0,4\).*\n.*wgmma' gives it the layout <",
    ),
    (unknown_start, "cannot read `b`: it must start at a whole tile"),
    (lambda k: product(k, k.shared((64, 64), "f16", "tile<[8, 8]>")), "it needs a swizzle"),
    (unoptimized, "vector_load' op cannot be optimized"),
    (crowded, "needs 239616 bytes of shared memory.*\n.*8192 are for this 'mosaic_gpu.layout_cast"),
    (fetching((8, 4)), "a multiple of 16 bytes long"),
    (fetching((8, 16), (0, 4)), "starts its rows at index 4, but TMA needs a multiple of 16"),
    (fetching((8, 32), (0, 0), "swizzle<128 : i32>"), "no multiple of the swizzle's 128"),
    (fetching((2, 264)), "its rows are too long"),
    (fetching((2048, 32), (1, 0), "tile<[4, 16]>"), "it needs 512 boxes, and at most 256"),
    (lambda k: k.tensor((128, 32), "f32"), "tmem_alloc' op needs hardware that sm_90a does not"),
    (lambda k: k.constant(1, vector([8], "i3")), "on vector<8xi3>: elements must be numbers whose"),
    (lambda k: k.op("gpu.printf", 1, format='"%s"'), "a conversion that is not for a number: %s"),
    (lambda k: k.op("gpu.printf", 1, format='"%d %d"'), "has 1 values and a format for 2"),
    (tracked_by_the_leader, "async_load' op needs hardware that sm_90a does not have"),
    (
        choosing_tiles,
        "select' op chooses between references whose buffers are tiled or swizzled in",
    ),
    (vector_in_a_warp, "belongs to the whole warpgroup, and so cannot be inside `warp_map`"),
]


@pytest.mark.parametrize(("write", "message"), REFUSED)
def test_refusals(write, message):
    k = Writer(X)
    write(k)
    with pytest.raises(mosaic.CompileError, match=message) as error:
        mosaic.compile(k.text(), "sm_90a")
    assert re.search(r"test_errors.py:\d+", str(error.value))


def test_rows_that_are_misaligned_in_global_memory():
    k = Writer(numbers((8, 20), ml_dtypes.bfloat16))
    k.fetch(k.parameters[0], k.shared((8, 16), "bf16"))
    with pytest.raises(mosaic.CompileError, match="steps through GMEM by 40 bytes"):
        mosaic.compile(k.text(), "sm_90a")


@pytest.mark.parametrize("target", ["sm_80", "sm_100a"])
def test_only_hopper_has_wgmma(target):
    k = Writer(X)
    product(k)
    with pytest.raises(mosaic.CompileError, match=f"wgmma' op needs hardware that {target} does"):
        mosaic.compile(k.text(), target)


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    k = Writer(X, grid=(3, 2, 1))
    fetching((16, 64), (0, 0), "swizzle<128 : i32>")(k)
    source = tmp_path_factory.mktemp("saved") / "copy.mlir"
    source.write_text(k.text())
    for emit in ("ptx", "kernel", *(["cubin"] if toolkit.find_ptxas("sm_90a") else [])):
        output = source.with_suffix(f".{emit}")
        options = ["--target", "sm_90a", "--emit", emit, "-o", str(output)]
        assert cli.main(["compile", str(source), *options]) == 0
    return source.with_suffix(".kernel")


@pytest.mark.parametrize(
    ("option", "named"), [("--no-fp-fusion", "--fp-fusion"), ("--library=a.bc", "--library")]
)
def test_the_command_refuses_what_it_would_ignore(saved, capsys, option, named):
    assert cli.main(["compile", str(saved.with_suffix(".mlir")), "--target=sm_90a", option]) == 1
    assert capsys.readouterr().err == f"error: {named} is for CPUs, and sm_90a is a GPU\n"


def test_the_command_asks_for_a_gpu(saved, capsys):
    assert cli.main(["compile", str(saved.with_suffix(".mlir"))]) == 1
    assert "copy.mlir: error: this is a Mosaic GPU module, and native is" in capsys.readouterr().err


def test_a_saved_kernel_loads_with_no_compiler(saved):
    script = "import sys; sys.modules['tilewire._compiler'] = None; import tilewire.mosaic as m; "
    script += "print(m.load(sys.argv[1]).ptx, end='')"
    ptx = subprocess.check_output([sys.executable, "-c", script, saved], text=True)
    assert ptx == saved.with_suffix(".ptx").read_text() == Saved(saved.read_bytes()).ptx
    if toolkit.find_ptxas("sm_90a"):
        assert saved.with_suffix(".cubin").read_bytes().startswith(b"\x7fELF")
    with pytest.raises(TypeError, match="argument 0 must be a PyTorch tensor on a GPU"):
        mosaic.load(saved)(X)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda file: file.replace(b"gpu 2 ", b"gpu 3 ", 1), "has format version 3, but"),
        (lambda file: file[:-9], "damaged or cut short"),
        (lambda file: file.replace(b"sm_90a", b"sm_80a", 1), "damaged or cut short"),
        (lambda file: b"", "this is not a Mosaic GPU kernel"),
    ],
)
def test_a_bad_file(saved, spoil, message):
    with pytest.raises(ValueError, match=message):
        mosaic.GpuKernel(spoil(saved.read_bytes()))


@pytest.fixture(scope="module")
def launch(saved):
    """Through the C interface, on a driver that only says what it was asked."""
    package, folder = Path(tilewire.__file__).parent, saved.parent
    drivers = [HERE / "printing_driver.c", HERE.parent / "gpu/fake_driver.c"]
    library = ["-shared", "-fPIC", "-Wl,--allow-multiple-definition", "-o", folder / "libcuda.so.1"]
    subprocess.run([CLANG, *drivers, *library], check=True)
    runtime = [f"-I{package}/include", f"-L{package}/lib", f"-Wl,-rpath,{package}/lib"]
    program = folder / "client"
    subprocess.run(
        [CLANG, HERE / "printed_launch.c", *runtime, "-ltilewire", "-o", program], check=True
    )

    def run(capability=90, address=4096, element="f16", rows=64, kernel=saved, **variables):
        command = [program, kernel, str(address), element, str(rows)]
        variables |= {"LD_LIBRARY_PATH": str(folder), "FAKE_CAPABILITY": str(capability)}
        return subprocess.run(command, env=variables, capture_output=True, text=True).stdout

    return run


def test_a_launch(launch):
    assert launch().splitlines() == [
        "map of 0x1000: 64 x 64, rows 128 bytes apart, box 64 x 16, swizzle 3",
        "launch of 3 x 2 blocks of 128 threads, with 2064 bytes, on stream 0x7",
        "unload",
    ]


def test_a_launch_of_a_kernel_that_an_earlier_version_saved(launch):
    assert launch(kernel=HERE.parent / "mosaic/stored/double.2.kernel").splitlines() == [
        "map of 0x1000: 64 x 64, rows 128 bytes apart, box 64 x 16, swizzle 3",
        "launch of 4 x 1 blocks of 128 threads, with 2064 bytes, on stream 0x7",
        "unload",
    ]


def test_code_that_a_graph_has_captured_outlives_its_kernel(launch):
    assert launch(FAKE_CAPTURE="1").splitlines()[-1].startswith("launch of 3 x 2 blocks")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"capability": 100}, "`kernel` was compiled for sm_90a, but GPU 0 is sm_100"),
        ({"address": 4104}, "argument 0 of `kernel` must start at a multiple of 16 bytes"),
        ({"address": 16}, "argument 0 of `kernel` is not in a GPU's memory"),
        (
            {"address": 8192},
            "argument 0 of `kernel` is on GPU 1, but the kernel is launched on GPU 0",
        ),
        ({"element": "bf16"}, "argument 0 of `kernel` must have elements of type f16, not bf16"),
        ({"rows": 32}, "argument 0 of `kernel` must have the shape (64, 64), not (32, 64)"),
    ],
)
def test_a_launch_is_refused(launch, options, message):
    assert launch(**options) == message + "\n"
