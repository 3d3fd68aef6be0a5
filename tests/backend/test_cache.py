import os
import subprocess
import sys

import pytest
import triton

from backend import count
from emulation import Machine


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("TILEWIRE_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.mark.oldest_triton
def test_a_second_compilation_is_a_hit(cache):
    assert [count.launch(), count.launch(), count.launch(8)] == [False, True, False]


@pytest.mark.parametrize("machine", [Machine("x86-64-v3")], indirect=True, ids=str)
def test_another_cpu_is_a_miss(cache, machine):
    count.launch()
    with Machine("native").active():
        assert not count.launch()


@pytest.mark.parametrize(
    "damage",
    [
        lambda path: path.write_bytes(b""),
        lambda path: os.truncate(path, path.stat().st_size // 2),
        lambda path: path.write_bytes(path.read_bytes()[::-1]),
        lambda path: path.write_bytes(b"{}"),
        lambda path: path.unlink(),
    ],
    ids=["emptied", "truncated", "scrambled", "replaced", "removed"],
)
def test_a_damaged_file_is_a_miss_and_is_mended(cache, damage):
    count.launch()
    files = [path for path in cache.rglob("*") if path.is_file()]
    assert {path.suffix for path in files} >= {".o", ".json", ".index"}
    for path in files:
        damage(path)
        assert [count.launch(), count.launch()] == [False, True], path.name


@pytest.mark.oldest_triton
def test_unwritable_caches_are_done_without(cache):
    # Permissions do not stop root, but a file in a folder's place stops everybody.
    cache.touch()
    with triton.knobs.cache.scope():
        triton.knobs.cache.dir = str(cache / "triton")
        assert [count.launch(), count.launch()] == [False, False]


def test_processes_forked_after_a_launch_fill_one_cache_together(cache):
    output = subprocess.check_output([sys.executable, count.__file__], text=True, timeout=300)
    assert output == "[0, 0, 0, 0] True True\n"
    assert not list(cache.rglob("*.partial"))
