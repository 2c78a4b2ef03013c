"""Lays out a row's Python, standalone code and IR as lines, each with the statements of the Python that it came from.

A statement goes by the number of its first line.
"""

import ast
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from warpmill import prompts
from warpmill.models.rows import Row
from warpmill.records.line_map import LineMap
from warpmill.records.standalone import StandaloneCode
from warpmill.records.targets import target_named
from warpmill.standalone.origins import Origins, origins_of
from warpmill.system.bounded import BoundedProcess, OverLimitError
from warpmill.system.settings import load_settings

# A longer kernel could take the translator many seconds, and would be cut short on the page anyway.
_LONGEST_TRANSLATED = 50_000


class Listing(NamedTuple):
    """A text, after the definitions that it needs, which the page folds away."""

    prelude: str
    text: str
    # For each line of the text. Empty if the row has no map.
    statements: Sequence[Sequence[int]]


def _statement_starts(source: str) -> dict[int, int]:
    """Map each line of a statement inside a function to its first. An `if` or a loop has only the lines of its head."""
    starts: dict[int, int] = {}
    for function in (node for node in ast.parse(source).body if isinstance(node, ast.FunctionDef)):
        for node in (node for each in function.body for node in ast.walk(each) if isinstance(node, ast.stmt)):
            head = getattr(node, "iter", None) or (node.test if isinstance(node, ast.If | ast.While) else node)
            starts |= dict.fromkeys(range(node.lineno, (head.end_lineno or node.lineno) + 1), node.lineno)
    return starts


class Lister:
    """Makes rows' listings. It has a process for the translator, so close it."""

    def __init__(self) -> None:
        self._translator = BoundedProcess(origins_of, load_settings().memory_limit_mb)

    def close(self) -> None:
        self._translator.close()

    def _origins(self, row: Row, code: StandaloneCode) -> Origins:
        if len(row["python_source"]) > _LONGEST_TRANSLATED:
            return Origins([], [])
        try:
            origins: Origins = self._translator.call(row["python_source"], target_named(row["target"]), code)
        except OverLimitError:
            return Origins([], [])
        return origins

    def _others(self, row: Row) -> Iterator[tuple[str, str, str | None, Sequence[Iterable[int | None]]]]:
        """Yield the name, prelude and text of each listing but the Python, and each line's lines of the Python."""
        stored = LineMap.unpacked(row["line_map"]) if row["line_map"] else LineMap((), ())
        prelude = prompts.forward_prelude(row["ir_prelude"], row["ir_forward"])
        yield "ir_forward", prelude, row["ir_forward"], [(line,) for line in stored.forward]
        yield "ir_backward", row["ir_prelude"], row["ir_backward"], [(line,) for line in stored.backward or ()]
        if code := StandaloneCode.of_row(row):
            forward, backward = self._origins(row, code)
            yield "standalone_forward", code.prelude, code.forward, forward
            yield "standalone_backward", "", code.backward, backward

    def listings(self, row: Row) -> dict[str, Listing]:
        """Return a listing for each of the row's texts, by its column."""
        source = row["python_source"]
        try:
            starts = _statement_starts(source)
        except (SyntaxError, RecursionError, MemoryError):
            # A later Python may have read it.
            starts = {}

        def listing(prelude: str, text: str, lines: Sequence[Iterable[int | None]]) -> Listing:
            return Listing(prelude, text, [sorted({starts[n] for n in each if n in starts}) for each in lines])

        own = listing("", source, [(number,) for number in range(1, source.count("\n") + 2)])
        others = {name: listing(prelude, text, lines) for name, prelude, text, lines in self._others(row) if text}
        return {"python_source": own, **others}
