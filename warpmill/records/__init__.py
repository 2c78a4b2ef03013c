"""Records that several packages share: specs, kernels, checks, verdicts and targets."""
