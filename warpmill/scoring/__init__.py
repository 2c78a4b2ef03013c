"""Scoring a model's answers by running them."""
