import os
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.parametrize("threads", [1, 2, 5])
def test_programs_that_wait_for_siblings_finish(threads):
    script = Path(__file__).with_name("waiting_programs.py")
    environment = {**os.environ, "TILEWIRE_NUM_THREADS": str(threads)}
    subprocess.run([sys.executable, script], env=environment, check=True, timeout=120)
