"""Turning chunks of seeds into proven rows, on one machine or in a Celery fleet."""
