"""Tile kernels, as block-level CUDA or as plain loops.

Every tile is first read as an array of its own, and every builtin as loops that the block's threads share. `passes/`
then fuses those loops, turns the arrays that one loop keeps to itself into variables, and places the barriers.
"""
