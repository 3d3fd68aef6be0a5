"""What Tilewire 0.1.0 stored still opens and runs. Never write these files again.

Both hold one kernel. Each of its 4 blocks loads 16 rows of a 64 x 64 matrix of f16 into swizzled
shared memory, doubles them, and stores them back.
"""

from pathlib import Path

import numpy as np
from numpy.testing import assert_array_equal

from mosaic.writer import numbers
from mosaic_gpu.emulator import emulate
from tilewire import mosaic

STORED = Path(__file__).parent / "stored"
X = numbers((64, 64), np.float16)


def test_a_program_of_format_1():
    x = X.copy()
    mosaic.Kernel((STORED / "double.1.program").read_bytes())(x)
    assert_array_equal(x, 2 * X)


def test_a_gpu_kernel_of_format_2():
    x, kernel = X.copy(), mosaic.load(STORED / "double.2.kernel")
    assert (kernel.target, kernel.shared_bytes) == ("sm_90a", 2064)
    emulate(kernel.program, x)
    assert_array_equal(x, 2 * X)
