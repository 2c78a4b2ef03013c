"""The sandbox for code that warpmill did not write: Landlock limits its files, and seccomp its system calls."""
