"""Turning a job's chunks into checked rows, on one machine or in a Celery fleet."""
