"""Chooses the test case that an exported row shows: free of a program's data, and with one `atol` that can judge it.

A check gives each float its own tolerance. The single `atol` must be the widest of those, so one float at a kink, or
swamped by rounding, would let any output pass. Gradients with such floats are moved out of `expected_grads`.
"""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
from pydantic_core import from_json

from warpmill.checking.oracle import ordinary_case
from warpmill.models.problems import without_values
from warpmill.models.rows import Row
from warpmill.records.program import has_arguments
from warpmill.reference.case import case_text, move_to_partial
from warpmill.reference.machine.types import Data
from warpmill.system.bounded import OverLimitError, within_memory_limit

# A test case must notice a relative error of this size.
_VISIBLE_ERROR = 0.1
# A gradient may widen `atol` to this share of the largest number of any output, or of all the gradients.
_WIDEST_SHARE = 0.01
# Each salt makes the search for inputs find different ones.
_SALTS = ("", "1", "2", "3")


class _Floats(NamedTuple):
    """The magnitudes of an argument's expected floats, and the tolerance of each."""

    sizes: Data
    atols: Data


def _pairs(values: Any, atols: Any) -> Iterator[tuple[Any, Any]]:
    """Yield matching nested lists of floats and of tolerances, looking inside structs."""
    first = atols
    while isinstance(first, list) and first:
        first = first[0]
    if isinstance(atols, dict):
        yield from (pair for name in atols for pair in _pairs(values[name], atols[name]))
    elif isinstance(first, dict):
        yield from (pair for cell in zip(values, atols, strict=True) for pair in _pairs(*cell))
    else:
        yield values, atols


def _floats(case: dict[str, Any], section: str) -> dict[str, _Floats]:
    found = {}
    for name, tolerances in case["atols"].get(section, {}).items():
        parts = zip(*_pairs(case[section][name], tolerances), strict=True)
        values, atols = (np.concatenate([np.array(each, float).ravel() for each in part]) for part in parts)
        found[name] = _Floats(np.where(np.isfinite(values), np.abs(values), 0.0), atols)
    return found


def _widest(arrays: Iterable[_Floats]) -> float:
    return max((float(array.atols.max(initial=0.0)) for array in arrays), default=0.0)


def _shows_errors(arrays: Iterable[_Floats], rtol: float, atol: float | None = None) -> bool:
    """Return whether an error of _VISIBLE_ERROR in every float would fail `atol` or, without one, their own atols."""
    return any(((_VISIBLE_ERROR - rtol) * sizes > (atols if atol is None else atol)).any() for sizes, atols in arrays)


def with_one_tolerance(text: str) -> str | None:
    """Return the case in a form that `atol` and `rtol` alone can judge, or None if its outputs allow none."""
    # Twice as fast as `json.loads`, and every exported row comes here.
    case = from_json(text)
    if "atols" not in case:
        return text
    outputs, grads, rtol = _floats(case, "expected").values(), _floats(case, "expected_grads"), case["rtol"]
    forward_atol = _widest(outputs)
    if not _shows_errors(outputs, rtol, forward_atol) and _shows_errors(outputs, rtol):
        return None
    largest_grad = max((array.sizes.max(initial=0.0) for array in grads.values()), default=0.0)
    smallest = min([largest_grad, *filter(None, (array.sizes.max(initial=0.0) for array in outputs))])
    kept = {name: a for name, a in grads.items() if _widest([a]) <= max(forward_atol, _WIDEST_SHARE * smallest)}
    if not _shows_errors(kept.values(), rtol, max(forward_atol, _widest(kept.values()))):
        kept = {}
    if kept.keys() == grads.keys():
        return text
    move_to_partial(case, [name for name in grads if name not in kept])
    return case_text(case | {"atol": max(forward_atol, _widest(kept.values()))})


def _searched_case(source: str, without_grad: tuple[str, ...]) -> str | None:
    """Have the reference make a new test case that one `atol` can judge, or return None if it finds none."""
    for salt in _SALTS:
        case = ordinary_case(source, salt, without_grad)
        if case is None:
            return None
        if text := with_one_tolerance(case):
            return text
    return None


def is_private(row: Row, captured_inputs: bool) -> bool:
    """Tell whether the row's check used a program's own launch, whose values must not be shown."""
    return row["launch_id_of_check"] is not None and not captured_inputs


def shown_detail(row: Row, captured_inputs: bool) -> str | None:
    detail: str | None = row["detail"]
    return (
        without_values(detail, ran=row["test_case"] is not None)
        if detail and is_private(row, captured_inputs)
        else detail
    )


def shown_check(row: Row, captured_inputs: bool) -> Row:
    """Return the columns `test_case` and `check_detail` of a stored row."""
    text, detail = row["test_case"], shown_detail(row, captured_inputs)
    if not has_arguments(text):
        return {"test_case": None, "check_detail": detail}
    if is_private(row, captured_inputs) and from_json(text).get("captured"):
        why = "it was checked on a program's own arguments, which are left out"
    elif shown := with_one_tolerance(text):
        return {"test_case": shown, "check_detail": detail}
    else:
        why = "it was checked on inputs that one atol cannot judge"
    try:
        shown = within_memory_limit(
            _searched_case, row["python_source"], tuple(from_json(text).get("without_grad", ()))
        )
        instead = "the test case has searched inputs" if shown else "no others were found"
    except OverLimitError as error:
        shown, instead = None, f"to find others {error}"
    return {"test_case": shown, "check_detail": "; ".join(filter(None, (detail, f"{why}, and {instead}")))}
