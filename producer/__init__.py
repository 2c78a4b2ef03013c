"""Giving work to the fleet, and following it."""
