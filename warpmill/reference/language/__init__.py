"""The interpreter for Warp's subset of Python: modules, statements, expressions and calls."""
