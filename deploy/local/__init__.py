"""The whole stack on one machine, without Docker. The tests and benchmarks use its servers too."""
