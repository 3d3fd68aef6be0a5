"""The examples of docs/mosaic.md work as written."""

import re
from pathlib import Path

import numpy as np
import pytest

from tilewire import mosaic

PAGE = (Path(__file__).parents[2] / "docs" / "mosaic.md").read_text()


def examples(language):
    return re.findall(rf"```{language}\n(.*?)```", PAGE, re.S)


def test_the_module():
    torch = pytest.importorskip("torch")
    x, out = torch.arange(128.0), torch.zeros(128)
    mosaic.compile(*examples("mlir"))(x, out)
    assert torch.equal(out, x * x)


def test_the_python():
    names = {"jax": pytest.importorskip("jax")}
    exec("".join(examples("python")), names)
    np.testing.assert_array_equal(names["product"], 1024)
