"""Checks a kernel's IR: launches it on a test case, and compares the results with the reference's."""
