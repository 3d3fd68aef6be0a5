"""Imported as `triton.language.extra.cann`, through `tilewire.ascend_extension`."""
