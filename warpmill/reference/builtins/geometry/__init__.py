"""Meshes, BVHs and hash grids, answered by brute force, and volumes and textures."""
