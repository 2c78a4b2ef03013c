"""Write the tree as CUDA or C++."""
