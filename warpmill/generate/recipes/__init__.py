"""Real computations and Warp's signatures, read from a version's data files."""
