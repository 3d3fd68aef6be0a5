"""Jobs whose PEs are forked, since starting Python costs far more than a small case."""

import importlib
import os
import signal
import sys
import tempfile
import traceback

import tilewire

PATIENCE = 120


def start_pe(body, job, pe, n_pes, seed, errors):
    if child := os.fork():
        return child
    try:
        signal.alarm(PATIENCE)
        os.dup2(errors.fileno(), sys.stderr.fileno())
        os.environ["TILEWIRE_CHECK_SEED"] = "" if seed is None else str(seed)
        tilewire.init(job, pe, n_pes, heap_size=1 << 20)
        body(pe)
        tilewire.finalize()
        os._exit(0)
    finally:
        traceback.print_exc()
        os._exit(1)


def run_forked(body, n_pes, seed):
    """Calls `body(pe)` on each PE. Its kernels should be compiled already."""
    for module in ("job", "memory", "gpu.streams", "checking.arrays"):
        importlib.import_module(f"tilewire.{module}")
    job = tilewire.unique_id()
    with tempfile.TemporaryFile("a+") as errors:
        children = [start_pe(body, job, pe, n_pes, seed, errors) for pe in range(n_pes)]
        statuses = [os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) for child in children]
        errors.seek(0)
        return {"statuses": statuses, "errors": errors.read()}
