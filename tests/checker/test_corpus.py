"""Every faulty kernel of the corpus is reported, and no twin is, with and without a seed."""

import json
import os
import re
import subprocess
import sys

import pytest

from checker.run_corpus import CASES
from job_runner import job_environment

# More seeds make a longer test: TILEWIRE_TEST_SEEDS="1 2 3 4".
SEEDS = os.environ.get("TILEWIRE_TEST_SEEDS", "1").split()


@pytest.fixture(scope="module")
def outcomes():
    command = [sys.executable, "-m", "checker.run_corpus", "--seeds", *SEEDS]
    variables = job_environment(TILEWIRE_CHECK="1", OPENBLAS_NUM_THREADS="1")
    job = subprocess.run(command, env=variables, capture_output=True, text=True)
    assert job.returncode == 0, job.stderr
    found = {}
    for outcome in map(json.loads, job.stdout.splitlines()):
        found.setdefault((outcome["name"], outcome["fixed"]), []).append(outcome)
    return found


@pytest.mark.parametrize("name", CASES)
def test_the_fault_is_reported_and_its_twin_is_not(outcomes, name):
    case = CASES[name]
    assert len(outcomes[name, False]) == len(outcomes[name, True]) == 1 + len(SEEDS)
    for outcome in outcomes[name, False]:
        report = outcome["errors"]
        assert 1 in outcome["statuses"]
        assert f"tilewire check: {case.kind}\n" in report, report
        assert re.search(r"PE \d", report), report
        assert re.search(case.says, report), report
        assert any(case.places())
        for place in case.places():
            assert re.search(rf"{re.escape(place)}\b", report), f"{place}\n{report}"
    for outcome in outcomes[name, True]:
        assert outcome["errors"] == "", outcome["errors"]
        assert outcome["statuses"] == [0] * case.n_pes


def test_each_interface_has_each_fault():
    faults = """
        read_before_signal get_read_before_quiet flag_overtakes_put source_reused sync_for_barrier
        reset_races_with_next_round two_writers poll_without_acquire poll_at_gpu_scope wrong_value
        put_past_the_end private_destination address_of_a_peer use_after_free ring_does_not_wrap
        misaligned_atomic collectives_differ
    """
    for interface in ("native", "mori_ir", "libshmem"):
        assert {f"{interface}.{fault}" for fault in faults.split()} <= set(CASES)
