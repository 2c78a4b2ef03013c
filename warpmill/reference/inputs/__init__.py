"""Build a test case: search for inputs, then compute the expected results, gradients and tolerances."""
