import triton

from tilewire.cli import main


def test_info_shows_versions_targets_and_the_cache(tmp_path, monkeypatch, capsys):
    (tmp_path / "file").touch()
    monkeypatch.setenv("TILEWIRE_CACHE_DIR", f"{tmp_path}/file/cache")
    monkeypatch.setenv("TILEWIRE_NUM_THREADS", "5")
    assert main(["info"]) == 0
    lines = capsys.readouterr().out.splitlines()
    rows = dict(line.split(maxsplit=1) for line in lines if line.startswith(" "))
    assert rows["triton"] == triton.__version__
    assert rows["riscv64"].endswith("vector unit rvv")
    assert rows["sm_90a"].startswith("Mosaic GPU to PTX")
    assert "p2p" in rows
    assert rows["cache"].startswith(f"{tmp_path}/file/cache (not writable")
    assert rows["threads"] == "5"
