"""NVIDIA's spelling of the modules beside this package."""

import sys

from triton_dist.language.extra import language_extra

sys.modules[f"{__name__}.language_extra"] = language_extra
