"""Extracting the code from a model's reply. Start at `extract_code` in code.py."""
