"""Composing a kernel of recipes and formulas, by the quantities that they take and give."""
