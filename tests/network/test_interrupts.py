from job_runner import run_job

PROGRAM = """
import signal, numpy as np, triton, tilewire, tilewire.language as tw

@triton.jit(do_not_specialize=["turns"])
def send(inbox, value, turns):
    for _ in range(turns):
        tw.put_value(inbox, value, 1)
    tw.quiet()

tilewire.init()
inbox = tilewire.zeros(1, np.int32)
if tilewire.my_pe() == 0:
    signal.signal(signal.SIGALRM, signal.default_int_handler)
    send[(0,)](inbox, 2, 1 << 40)
    for _ in range(4):
        signal.setitimer(signal.ITIMER_REAL, 0.1)
        try:
            send[(2,)](inbox, 2, 1 << 40)
        except KeyboardInterrupt:
            send[(1,)](inbox, 2, 1)
    send[(1,)](inbox, 7, 1)
tilewire.barrier_all()
print(inbox[0])
"""


def test_ctrl_c_leaves_the_queues_in_working_order(tmp_path):
    (tmp_path / "send.py").write_text(PROGRAM)
    job = run_job(2, "--timeout", 120, tmp_path / "send.py", TILEWIRE_TRANSPORT="network")
    assert (job.returncode, sorted(job.stdout.split())) == (0, ["0", "7"]), job.stderr
