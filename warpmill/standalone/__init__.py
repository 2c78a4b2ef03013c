"""A kernel as CUDA or C++ that needs no Warp: the translator, its math library, and gradients."""
