"""The recipes, and a copy of Warp's table of overloads. A change to these files changes the generated kernels."""
