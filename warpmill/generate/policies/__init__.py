"""What may be generated, and how often. A change to a weight, or to their order, changes the generated kernels."""
