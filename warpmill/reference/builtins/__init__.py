"""Warp's builtin functions and operators."""
