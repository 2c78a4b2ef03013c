"""Which split a row belongs to. The rule must never change: a shape keeps its split in every export ever made."""

import re
from collections.abc import Collection

from warpmill.generate.policies.domains import DOMAIN_NAMES
from warpmill.models.rows import Row
from warpmill.records.spec import GENERATOR_VERSION
from warpmill.records.states import OriginKind

GENERATED_SPLITS = ("train", "validation", "test")
SPLITS = (*GENERATED_SPLITS, "real", "derived")
# The benchmark's generated questions are of these domains, from set 2 on. `--hold-out bench` stands for them.
BENCH = "bench"
BENCH_DOMAINS = ("finite elements", "images", "machine learning", "sparse matrices")


def split_of_shape(structure_hash: str) -> str:
    twentieth = int(structure_hash[:8], 16) % 20
    return {0: "test", 1: "validation"}.get(twentieth, "train")


def split_of(row: Row, held_out: Collection[str] = ()) -> str:
    if row["origin_kind"] == OriginKind.DERIVED:
        return "derived"
    if row["origin_kind"] != OriginKind.GENERATED:
        return "real"
    if row["shape_is_held_out"] or any(feature in held_out for feature in row["features"].split()):
        return "test"
    return split_of_shape(row["structure_hash"])


def is_left_out(row: Row, held_out: Collection[str]) -> bool:
    """Return whether a row of `train` has the shape of a real kernel, so that training on it would leak `real`.

    It cannot move to `test`, since a model may have been trained on an earlier export that had it.
    """
    return bool(row["shape_is_real"]) and split_of(row, held_out) == "train"


def may_be_of_any_domain(row: Row, held_out: Collection[str]) -> bool:
    """Return whether a row outside `test` is of a domain that was not stored, and so may be of one that is held out."""
    has_one = row["origin_kind"] == OriginKind.GENERATED and row["generator_version"] == GENERATOR_VERSION
    return has_one and row["domain"] is None and split_of(row, held_out) != "test"


def held_out_name(given: str) -> str:
    """Spell a name from `--hold-out` as it is stored: a domain as in `rigid bodies`, and a feature without `wp.`."""
    plain = " ".join(re.split(r"[\s_-]+", given.strip())).lower()
    return next((name for name in DOMAIN_NAMES if name.lower() == plain), given.strip().removeprefix("wp."))
