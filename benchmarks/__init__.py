"""Tilewire's benchmarks. Each package here runs with `python -m benchmarks.<name>`."""
