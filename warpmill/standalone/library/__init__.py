"""The math library. Its functions are written in the kernels' own language, and translated as helpers are."""
