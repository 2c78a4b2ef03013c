"""Finding a test case: inputs, expected results and gradients."""
