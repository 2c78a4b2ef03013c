"""From a KernelSpec to the source of a Warp kernel. Nothing here imports Warp or NumPy."""
