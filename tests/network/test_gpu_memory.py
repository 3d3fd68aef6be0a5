"""How the network reaches a heap in GPU memory, on the fake driver."""

# ruff: noqa: F811

import pytest

from gpu.test_runtime import assert_posted, folder, post_on_fake  # noqa: F401
from network.hosts import Hosts
from network.soft_nics import KINDS, each_kind, with_nics
from network.wrapped_libfabric import wrap_libfabric

SMALL = {"TILEWIRE_HEAP_SIZE": "16M"}
FORCED = {"TILEWIRE_TRANSPORT": "network", **SMALL}
DIRECT = {"TILEWIRE_NETWORK_PATH": "direct", **FORCED}


def test_a_gpu_that_sees_host_memory_at_other_addresses(post_on_fake):
    assert_posted(post_on_fake("hip", FAKE_ALIASES="1", **FORCED), "the copy engine", 1)


def test_neighbours_stay_mapped_when_the_network_carries_their_traffic(post_on_fake):
    assert_posted(post_on_fake("cuda", MORI_DISABLE_P2P="ON", **SMALL), "the copy engine", 3)


@each_kind
def test_each_nic_takes_the_heap_as_a_dma_buf(post_on_fake, tmp_path, kind):
    nics = with_nics(f"{KINDS[kind]}:nopeermem", tmp_path)
    assert_posted(post_on_fake("hip", FAKE_ALIASES="1", **nics, **DIRECT), "a NIC", 1)


def test_a_peer_memory_module_will_do(post_on_fake, tmp_path):
    nics = with_nics("mlx5_0:nodmabuf", tmp_path)
    assert_posted(post_on_fake("cuda", **nics, **DIRECT), "a NIC", 1)


@pytest.mark.parametrize(
    ("variables", "route"),
    [
        ({}, "the provider"),
        ({"NO_GPU_MODULE": "1"}, "the copy engine"),
        ({"FAKE_AMPERE": "1"}, "the copy engine"),
    ],
)
def test_a_provider_with_hmem(post_on_fake, folder, tmp_path, variables, route):
    # This makes the provider's domain on loopback count as a NIC.
    (tmp_path / "class" / "infiniband" / "lo").mkdir(parents=True)
    wrapped = wrap_libfabric("gpu_provider.c", tmp_path) | {"SYSFS_PATH": str(tmp_path)}
    wrapped["LD_LIBRARY_PATH"] += f":{folder}"
    assert_posted(post_on_fake("cuda", **wrapped, **FORCED, **variables), route, 1)


OBSTACLES = {
    "doorbell": ("", {"FAKE_NO_DOORBELL": "1"}, "cannot map a NIC's doorbell"),
    "memory": (":nodmabuf:nopeermem", {}, "cannot register GPU memory"),
    "order": ("", {"FAKE_AMPERE": "1"}, "may see a NIC's writes out of order"),
}


@pytest.mark.parametrize("obstacle", [None, *OBSTACLES])
def test_between_machines_the_default_is_the_best_that_works(
    post_on_fake, folder, tmp_path, obstacle
):
    """Only the last PE meets the obstacle, and the first two are neighbours."""
    options, variables, cause = OBSTACLES.get(obstacle, ("", {}, None))
    with Hosts(2) as hosts:
        job = {"WORLD_SIZE": "3", "MASTER_ADDR": hosts.addresses[0], "MASTER_PORT": "29500"}
        job |= {"LOCAL_WORLD_SIZE": "2", "LD_LIBRARY_PATH": str(folder), **SMALL}
        own = [with_nics("mlx5_0", tmp_path)] * 2
        own.append(with_nics(f"mlx5_0{options}", tmp_path) | variables)
        processes = [
            hosts.start(pe // 2, post_on_fake.program, "cuda", RANK=str(pe), **job, **own[pe])
            for pe in range(3)
        ]
        results = [process.finish() for process in processes]
    route = "the copy engine" if cause else "a NIC"
    assert [each.stdout for each in results] == [
        f"PE {sums}, through {route}, and maps {mapped}\n"
        for sums, mapped in [("0 has 62 and 22", 2), ("1 has 2 and 20", 2), ("2 has 2 and 21", 1)]
    ], [each.stderr for each in results]
    assert cause in results[0].stderr if cause else not results[0].stderr


def test_a_demand_for_the_direct_path_is_not_met_by_the_proxy(post_on_fake, tmp_path):
    job = post_on_fake("cuda", FAKE_NO_DOORBELL="1", **with_nics("mlx5_0", tmp_path), **DIRECT)
    assert job.returncode == 1
    assert "TILEWIRE_NETWORK_PATH=direct, but PE 0: cannot map a NIC's doorbell" in job.stderr
