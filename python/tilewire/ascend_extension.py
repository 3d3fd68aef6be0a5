"""Lets `triton.language.extra.cann` be imported, if the compatibility names are installed.

Programs for Ascend import it before `triton_dist`, so that package cannot add it itself.
"""

import importlib.machinery
import importlib.util
from typing import Any


def find_spec(name: str, path: Any, target: Any = None) -> importlib.machinery.ModuleSpec | None:
    """This module is the last finder on `sys.meta_path`, so a real extension comes first."""
    if name != "triton.language.extra.cann":
        return None
    package = importlib.util.find_spec("triton_dist")
    if package is None or package.submodule_search_locations is None:
        return None
    return importlib.machinery.PathFinder.find_spec(name, package.submodule_search_locations)
