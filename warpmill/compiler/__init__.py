"""Runs Warp and the native compilers in a child process, so that a crash or a hang costs only that process."""
