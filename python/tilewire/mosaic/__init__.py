"""Kernels in the Mosaic GPU dialect. docs/mosaic.md is the manual."""

from tilewire._compiler import CompileError
from tilewire.mosaic.kernel import Kernel, compile
from tilewire.mosaic.pallas import LaneSemanticsError, from_pallas

__all__ = ["CompileError", "Kernel", "LaneSemanticsError", "compile", "from_pallas"]
