import pytest


def pytest_generate_tests(metafunc):
    """Runs a test that takes `machine` on every target, unless it lists machines of its own."""
    listed = any(
        "machine" in mark.args[0] for mark in metafunc.definition.iter_markers("parametrize")
    )
    if "machine" in metafunc.fixturenames and not listed:
        from emulation import MACHINES

        metafunc.parametrize("machine", MACHINES, indirect=True, ids=str)


@pytest.fixture
def machine(request):
    if missing := request.param.missing():
        pytest.skip(f"{request.param} needs {missing}")
    with request.param.active():
        yield request.param
