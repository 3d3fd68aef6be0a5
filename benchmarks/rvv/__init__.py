"""Modelled cycles of Tilewire's RISC-V code, against clang's and against intrinsics."""
