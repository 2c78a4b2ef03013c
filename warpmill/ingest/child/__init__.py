"""The parts of ingesting that run beside Warp: in a compiler process, or in a captured program."""
