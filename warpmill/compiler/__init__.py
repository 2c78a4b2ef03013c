"""Warp in a process of its own, which can be killed: our side of it, what is said to it, and its sandbox."""
