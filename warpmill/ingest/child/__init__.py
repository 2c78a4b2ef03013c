"""The parts of ingesting that import Warp. They run in a compiler process, or in a captured program."""
