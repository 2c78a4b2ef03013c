"""Which split a row belongs to. The rule must never change: a shape keeps its split in every export ever made."""

from collections.abc import Collection

from warpmill.models.rows import Row
from warpmill.records.states import OriginKind

SPLITS = ("train", "validation", "test", "real", "derived")


def split_of_shape(structure_hash: str) -> str:
    twentieth = int(structure_hash[:8], 16) % 20
    return {0: "test", 1: "validation"}.get(twentieth, "train")


def split_of(row: Row, held_out: Collection[str] = ()) -> str:
    if row["origin_kind"] == OriginKind.DERIVED:
        return "derived"
    if row["origin_kind"] != OriginKind.GENERATED:
        return "real"
    if any(feature in held_out for feature in row["features"].split()):
        return "test"
    return split_of_shape(row["structure_hash"])


def is_left_out(row: Row, held_out: Collection[str]) -> bool:
    """Return whether a row of `train` has the shape of a real kernel, so that training on it would leak `real`.

    It cannot move to `test`, since a model may have been trained on an earlier export that had it.
    """
    return bool(row["shape_is_real"]) and split_of(row, held_out) == "train"
