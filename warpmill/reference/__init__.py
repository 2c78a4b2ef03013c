"""The reference: an interpreter that runs a kernel's source on NumPy. It imports neither Warp nor the generator."""
