"""What may be generated and how often: weights, limits, operations and words."""
