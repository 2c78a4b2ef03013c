"""What holds inside one block of a function."""

from dataclasses import dataclass, field, replace

from warpmill.generate.tree.nodes import NONE, Expr, Statement

# The indices of one array cell, known to be in bounds.
Site = tuple[Expr, ...]


@dataclass(kw_only=True)
class Scope:
    body: list[Statement] = field(default_factory=list)
    # Variables that may be read here, and those of this block that no output depends on yet.
    values: dict[str, Expr] = field(default_factory=dict)
    unused: dict[str, Expr] = field(default_factory=dict)
    # Variables of this block, which may be changed without a loop carrying the change.
    mutable: list[str] = field(default_factory=list)
    sites: list[Site] = field(default_factory=list)
    # The cells that the conditions around this block have tested.
    tested: frozenset[str] = NONE
    random_state: Expr | None = None
    depth: int = 0
    in_loop: bool = False
    in_dynamic_loop: bool = False
    # How many copies of the block there are once loops are unrolled.
    trip_count: int = 1

    def nested(self, trip_count: int | None, dynamic: bool) -> "Scope":
        """Of a block inside this one; with `trip_count`, of a loop's body."""
        inner = replace(
            self, body=[], values=dict(self.values), unused={}, mutable=[], sites=list(self.sites), depth=self.depth + 1
        )
        if trip_count is not None:
            inner.in_loop = True
            inner.in_dynamic_loop |= dynamic
            inner.trip_count *= 1 if dynamic else trip_count
        return inner
