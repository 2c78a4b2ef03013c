"""Measurements. Each module runs with `python -m benchmarks.NAME` and prints what docs/benchmarks.md records."""
