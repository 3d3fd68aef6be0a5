"""The benchmarks' kernels match PyTorch, at small sizes that are no multiple of a block."""

import pytest
import torch
from benchmarks.compute.measure import check_result
from benchmarks.compute.suite import SUITE

SHAPES = {
    "embedding": (37, 50, 33),
    "rope": (2, 3, 5, 24),
    "int4_matmul": (3, 80, 256),
    "attention": (1, 2, 200, 32),
}
SHAPES_BY_RANK = {1: (20_001,), 2: (133, 1077), 3: (70, 300, 141)}


@pytest.mark.parametrize("benchmark", SUITE, ids=lambda benchmark: benchmark.name)
def test_matches_pytorch(benchmark):
    torch.manual_seed(0)
    shape = SHAPES.get(benchmark.name) or SHAPES_BY_RANK[len(benchmark.sizes["odd"])]
    inputs = benchmark.make_inputs(*shape)
    expected = benchmark.eager(*benchmark.peer_inputs(*inputs))
    found = benchmark.kernel(*benchmark.kernel_inputs(*inputs))
    check_result(benchmark.name, found, expected, benchmark.tolerance)
