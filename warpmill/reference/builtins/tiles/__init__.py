"""Tiles. In a tile kernel, a lane stands for a whole block of threads."""
