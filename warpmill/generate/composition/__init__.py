"""Composing a kernel from recipes and formulas. Start at `compose` in plan.py."""
