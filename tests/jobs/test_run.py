"""`tilewire run`: what it gives a program, and how a job ends."""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from job_runner import TILEWIRE, finish, job_environment, run_job, start_job

# A job that should end at once would otherwise sleep or wait for ten minutes or more.
PROMPTLY = 30

# Each PE reports itself and a grandchild that has left the session and ignores SIGTERM.
WITH_GRANDCHILDREN = """
import os, signal, subprocess, sys, time, tilewire
tilewire.init()
signal.signal(signal.SIGTERM, signal.SIG_IGN)
child = subprocess.Popen(["sleep", "600"], start_new_session=True)
tilewire.barrier_all()
print(tilewire.my_pe(), os.getpid(), child.pid, os.getppid())
tilewire.barrier_all()
if tilewire.my_pe() == 1:
    {action}
tilewire.barrier_all()
"""


def python(source):
    return sys.executable, "-c", source


def is_running(process):
    try:
        return Path(f"/proc/{process}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


class Family:
    """A job of three PEs in which PE 1 does `action` while the others wait for it."""

    def __init__(self, action):
        program = python(WITH_GRANDCHILDREN.format(action=action))
        self.launcher = start_job(3, *program, start_new_session=True)
        rows = sorted(list(map(int, self.launcher.stdout.readline().split())) for _ in range(3))
        self.pes = [row[1] for row in rows]
        self.supervisor = rows[0][3]
        self.processes = {process for row in rows for process in row[1:]}

    def end(self):
        job = finish(self.launcher, PROMPTLY)
        deadline = time.monotonic() + PROMPTLY
        while any(map(is_running, self.processes)):
            assert time.monotonic() < deadline, "a process outlived its job"
            time.sleep(0.01)
        return job


@pytest.mark.parametrize(
    ("action", "status", "report"),
    [
        ("raise KeyError('lost')", 1, "tilewire run: PE 1 exited with status 1"),
        ("os._exit(7)", 7, "tilewire run: PE 1 exited with status 7"),
        ("os.kill(os.getpid(), 9)", 137, "tilewire run: PE 1 was killed by signal 9 (SIGKILL)"),
        ("sys.exit(0)", 1, "waits for PE 1 to reach a barrier, but PE 1 has left the job"),
        ("tilewire.finalize()", 1, "waits for PE 1 to reach a barrier, but PE 1 has left the job"),
    ],
)
def test_a_pe_that_goes_ends_the_job_and_is_named(action, status, report):
    job = Family(action).end()
    assert job.returncode == status
    assert report in job.stderr


def test_a_job_that_succeeds_leaves_no_grandchild():
    job = Family("pass").end()
    assert (job.returncode, job.stderr) == (0, "")


@pytest.mark.parametrize(
    ("victim", "number", "status"),
    [
        ("group", signal.SIGINT, 130),
        ("group", signal.SIGKILL, -signal.SIGKILL),
        ("launcher", signal.SIGINT, 130),
        ("launcher", signal.SIGTERM, 143),
        ("launcher", signal.SIGKILL, -signal.SIGKILL),
        ("supervisor", signal.SIGKILL, 137),
    ],
)
def test_a_signal_ends_the_whole_job(victim, number, status):
    family = Family("time.sleep(600)")
    launcher = family.launcher.pid
    os.kill(
        {"group": -launcher, "launcher": launcher, "supervisor": family.supervisor}[victim], number
    )
    job = family.end()
    assert job.returncode == status
    assert "tilewire run: " in job.stderr


def test_a_job_holds_only_anonymous_memory_and_unix_sockets():
    family = Family("time.sleep(600)")
    unix = {line.split()[6] for line in Path("/proc/net/unix").read_text().splitlines()[1:]}
    for process in family.pes:
        maps = Path(f"/proc/{process}/maps").read_text().splitlines()
        shared = [line for line in maps if line.split()[1] == "rw-s"]
        assert shared
        assert all("/memfd:" in line for line in shared)
        files = [os.readlink(path) for path in Path(f"/proc/{process}/fd").iterdir()]
        assert {name[8:-1] for name in files if name.startswith("socket:")} <= unix
    family.launcher.terminate()
    family.end()


@pytest.mark.parametrize("absent", [0, 2])
def test_a_pe_that_exits_before_init_is_named(absent):
    source = f"import os, tilewire; os.environ['RANK'] == '{absent}' or tilewire.init()"
    job = finish(start_job(3, *python(source)), PROMPTLY)
    assert job.returncode == 1
    assert f"PE {absent} exited without joining the job" in job.stderr


def test_timeout_says_where_a_pe_waits():
    source = "import time, tilewire as t; t.init(); t.my_pe() and time.sleep(600); t.barrier_all()"
    job = finish(start_job(2, "--timeout", 2, *python(source)), PROMPTLY)
    assert job.returncode == 124
    assert "timed out after 2 s with PE 0, PE 1 still running" in job.stderr
    # A loaded machine may still be in init.
    assert "PE 0 waits for PE 1 to reach a barrier" in job.stderr or "init" in job.stderr


def test_a_script_gets_its_arguments_and_torchruns_variables(tmp_path):
    script = tmp_path / "show.py"
    script.write_text("import json, os, sys; print(json.dumps([sys.argv[1:], dict(os.environ)]))")
    job = run_job(2, script, "-n", "5", "--check", OMP_NUM_THREADS="3", TILEWIRE_NUM_THREADS="2")
    reports = sorted(map(json.loads, job.stdout.splitlines()), key=lambda each: each[1]["RANK"])
    assert len(reports) == 2
    for rank, (arguments, variables) in enumerate(reports):
        assert arguments == ["-n", "5", "--check"]
        assert variables["RANK"] == variables["LOCAL_RANK"] == str(rank)
        assert variables["WORLD_SIZE"] == variables["LOCAL_WORLD_SIZE"] == "2"
        assert variables["MASTER_ADDR"] == "127.0.0.1"
        assert variables["MASTER_PORT"] == reports[0][1]["MASTER_PORT"]
        assert (variables["OMP_NUM_THREADS"], variables["TILEWIRE_NUM_THREADS"]) == ("3", "2")


@pytest.mark.parametrize("n_pes", [1, 2, 5])
def test_the_cores_are_shared_out(n_pes, monkeypatch):
    for name in ("OMP_NUM_THREADS", "TILEWIRE_NUM_THREADS"):
        monkeypatch.delenv(name, raising=False)
    job = run_job(n_pes, "sh", "-c", "echo $OMP_NUM_THREADS $TILEWIRE_NUM_THREADS")
    share = max(1, len(os.sched_getaffinity(0)) // n_pes)
    assert job.stdout == f"{share} {share}\n" * n_pes


def test_lines_of_different_pes_do_not_mix():
    job = run_job(4, "sh", "-c", "for i in $(seq 200); do printf $RANK; printf $RANK; echo; done")
    assert sorted(job.stdout.split()) == sorted(["00", "11", "22", "33"] * 200)


def test_only_the_first_pe_reads_standard_input():
    launcher = start_job(2, "sh", "-c", "echo $RANK$(cat)", stdin=subprocess.PIPE)
    assert sorted(launcher.communicate("text", PROMPTLY)[0].split()) == ["0text", "1"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["-n", "0", "true"], "number of PEs"),
        (["--timeout", "-1", "true"], "positive number of seconds"),
        (["missing.py"], "missing.py: no such script or executable"),
        (["--seed", "-1", "true"], "must be a whole number"),
        ([str(Path(__file__).parents[2] / "LICENSE")], "LICENSE: Permission denied"),
    ],
)
def test_a_bad_command_is_refused(arguments, message):
    command = [*TILEWIRE, "run", *arguments]
    job = subprocess.run(command, env=job_environment(), capture_output=True, text=True)
    assert job.returncode != 0
    assert message in job.stderr
