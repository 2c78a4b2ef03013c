"""Where an export keeps its shards. Writing an export and scoring against one must agree on it."""

from pathlib import Path

from warpmill.records.targets import TARGET_NAMES

# Holds the rows that only the scorer should read, because their gradient is wrong. The card's configs do not list it.
FORWARD_ONLY = "forward-only"


def shard_folders(export: Path) -> list[Path]:
    """List the folders of an export that may hold shards, those of the splits first."""
    return [parent / target for parent in (export, export / FORWARD_ONLY) for target in TARGET_NAMES]
