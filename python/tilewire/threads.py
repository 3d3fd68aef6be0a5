"""A job whose PEs are the threads of one process. On one GPU their kernels then run together."""

import contextlib
import os
import sys
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

from tilewire import _runtime, job
from tilewire.gpu import attachment


def run_in_threads(function: Callable[[], Any], n_pes: int, device: str | None = None) -> list[Any]:
    """Calls `function` on each PE of a new job, and returns the results or raises the first error.

    Each PE is a thread, in which `init` has been called.
    """
    if n_pes < 1:
        raise ValueError(f"run_in_threads: `n_pes` must be at least 1, not {n_pes}")
    # With the default of 8, one PE's stream could queue behind another's kernel that waits for it.
    os.environ.setdefault("CUDA_DEVICE_MAX_CONNECTIONS", "32")
    device = attachment.choose_device(device)
    name = job.unique_id()
    results: list[Any] = [None] * n_pes
    errors: list[BaseException] = []
    stoppers: list[Callable[[str], None]] = []

    def run_pe(pe: int) -> None:
        try:
            job.init(name, pe, n_pes, device=device)
            stoppers.append(_runtime.gpu.wait_stopper())
            results[pe] = function()
            job.finalize()
        except BaseException as error:
            errors.append(error)
            for stop in stoppers:
                stop(f"PE {pe} has failed")
            with contextlib.suppress(RuntimeError):
                job.finalize()

    threads = [threading.Thread(target=run_pe, args=[pe], daemon=True) for pe in range(n_pes)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    if errors:
        raise errors[0]
    return results


def main() -> None:
    """`python -m tilewire.threads PES SCRIPT [ARGUMENT...]`, for `tilewire run --one-process`."""
    n_pes, script = int(sys.argv[1]), sys.argv[2]
    sys.argv = sys.argv[2:]
    sys.path[0] = str(Path(script).resolve().parent)
    code = compile(Path(script).read_bytes(), script, "exec")

    def run_script() -> None:
        try:
            exec(code, {"__name__": "__main__", "__file__": script})
        except SystemExit as leaving:
            if leaving.code:
                raise

    run_in_threads(run_script, n_pes)


if __name__ == "__main__":
    main()
