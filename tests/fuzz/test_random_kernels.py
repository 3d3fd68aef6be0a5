import pytest

from emulation import MACHINES
from fuzz.case import make_case

# Each machine gets seeds of its own, and the host gets the most.
RUNS = [
    pytest.param(machine, seed, id=f"{machine}-{seed}")
    for number, machine in enumerate(MACHINES)
    for seed in range(100 * number, 100 * number + (16 if machine.target == "native" else 4))
]


@pytest.mark.parametrize(("machine", "seed"), RUNS, indirect=["machine"])
def test_random_kernel(machine, seed, tmp_path):
    make_case(seed).check(tmp_path)
