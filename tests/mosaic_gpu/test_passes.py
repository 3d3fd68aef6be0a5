"""tilewire-opt, run once for each pass with text in between, gives what the compiler gives."""

import re
import subprocess

import numpy as np
import pytest
from examples.mosaic import matmul

from mosaic.operations import OPT
from mosaic.writer import Writer, numbers
from mosaic_gpu import peer_cases
from tilewire import mosaic
from tilewire.mosaic import toolkit


def opt(text, *options):
    done = subprocess.run([OPT, *options], input=text, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done


def passes_of(pipeline):
    listing = opt("func.func @empty() { return }", pipeline, "--dump-pass-pipeline").stderr
    inside = re.search(r"builtin\.module\((.*)\)", listing, re.S)[1]
    return [each.strip() for each in inside.split(",")]


def program_in(text):
    escaped = re.search(r'mosaic_gpu\.program = "(.*)"', text)[1]
    return re.sub(r"\\(\\|..)", lambda m: "\\" if m[1] == "\\" else chr(int(m[1], 16)), escaped)


def example():
    return matmul.module(256, 512, 192, cluster=2, multiprocessors=2)


def tensor_memory():
    k = Writer(numbers((128, 64)), np.zeros(128, np.float32))
    matrix = k.tensor((128, 64), "f32")
    k.async_store_tmem(k.load(k.staged(k.parameters[0])), matrix)
    k.op("nvvm.tcgen05.wait", kind="#nvvm.tcgen05_wait<store>")
    _, rows = k.async_load_tmem(matrix, to=["vector<128x64xf32>", "vector<128xf32>"], reduce=1)
    k.vector_store(rows, k.parameters[1])
    k.tmem_dealloc(matrix)
    return k.text()


def peers():
    return peer_cases.copies(2).text


def attention():
    case = pytest.importorskip("mosaic.shipped").CASES["attention"]()
    return mosaic.from_pallas(case.function, *case.inputs)


@pytest.mark.parametrize("is_reference", [False, True])
@pytest.mark.parametrize(
    ("module", "target"),
    [(example, "sm_90a"), (tensor_memory, "sm_100a"), (peers, "sm_90a"), (attention, "sm_90a")],
)
def test_one_pass_at_a_time(module, target, is_reference):
    text = module()
    if is_reference:
        target, pipeline = "cpu", "--mosaic-to-reference"
    else:
        pipeline = f"--mosaic-to-gpu=target={target} libdevice={toolkit.find_libdevice()}"
    expected = mosaic.compile(text, target, name="<stdin>", assemble=False).program
    passes = passes_of(pipeline)
    assert len(passes) == (6 if is_reference else 12)
    # Only the generic form prints the locations of all terminators and block arguments.
    printing = ["--mlir-print-debuginfo", "--mlir-print-op-generic"]
    for each in passes:
        text = opt(text, f"--pass-pipeline=builtin.module({each})", *printing).stdout
    assert program_in(text) == expected.decode()
