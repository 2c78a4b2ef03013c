"""A package as a user might write it, for `warpmill ingest`."""
