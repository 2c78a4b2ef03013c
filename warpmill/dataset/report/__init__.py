"""Writes one self-contained HTML page about the stored rows."""
