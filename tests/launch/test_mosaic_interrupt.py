import signal

import numpy as np
import pytest

from mosaic.writer import Writer
from tilewire import mosaic


def test_ctrl_c_stops_a_mosaic_grid_of_many_short_blocks():
    out = np.zeros(4, np.int32)
    kernel = mosaic.compile(Writer(out, grid=(2**31 - 1, 1000, 1)).text())
    previous = signal.signal(signal.SIGALRM, signal.default_int_handler)
    signal.setitimer(signal.ITIMER_REAL, 0.1)
    try:
        with pytest.raises(KeyboardInterrupt):
            kernel(out)
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous)
