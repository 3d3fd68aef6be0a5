import pytest

from tilewire import _runtime


@pytest.fixture(autouse=True, scope="session")
def libfabric():
    found = dict(_runtime.describe_network())["loopback"]
    if found.startswith("missing"):
        pytest.skip(found)
