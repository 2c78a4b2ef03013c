"""Chooses the test case that an exported row shows: free of a program's data, and with one `atol` that can judge it.

A check gives each float its own tolerance. The single `atol` must be the widest of those, so one float at a kink, or
swamped by rounding, would let any output pass. Gradients with such floats are moved out of `expected_grads`.
"""

from collections.abc import Iterable
from itertools import chain
from math import isfinite
from typing import Any, NamedTuple

from pydantic_core import from_json

from warpmill.checking.oracle import ordinary_case
from warpmill.models.problems import without_values
from warpmill.models.rows import Row
from warpmill.records.program import has_arguments
from warpmill.reference.case import case_text, move_to_partial
from warpmill.system.bounded import OverLimitError, within_memory_limit

# A test case must notice a relative error of this size.
_VISIBLE_ERROR = 0.1
# A gradient may widen `atol` to this share of the largest number of any output, or of all the gradients.
_WIDEST_SHARE = 0.01
# Each salt makes the search for inputs find different ones.
_SALTS = ("", "1", "2", "3")


class _Floats(NamedTuple):
    """The magnitudes of an argument's expected floats, and the tolerance of each."""

    sizes: list[float]
    atols: list[float]


def _add_floats(values: Any, atols: Any, found: _Floats) -> None:
    """Go through matching nested lists of floats and of tolerances, and through structs."""
    values, atols = [values], [atols]
    # A level at a time, and without NumPy, which takes longer to set up for so few numbers.
    while atols and isinstance(atols[0], list):
        values, atols = list(chain.from_iterable(values)), list(chain.from_iterable(atols))
    if atols and isinstance(atols[0], dict):
        for name in atols[0]:
            _add_floats([cell[name] for cell in values], [cell[name] for cell in atols], found)
    else:
        found.sizes.extend([abs(value) if isfinite(value) else 0.0 for value in values])
        found.atols.extend(atols)


def _floats(case: dict[str, Any], section: str) -> dict[str, _Floats]:
    found = {}
    for name, atols in case["atols"].get(section, {}).items():
        found[name] = _Floats([], [])
        _add_floats(case[section][name], atols, found[name])
    return found


def _widest(arrays: Iterable[_Floats]) -> float:
    return max((max(array.atols, default=0.0) for array in arrays), default=0.0)


def _largest(arrays: Iterable[_Floats]) -> float:
    return max((max(array.sizes, default=0.0) for array in arrays), default=0.0)


def with_one_tolerance(text: str) -> str | None:
    """Return the case in a form that `atol` and `rtol` alone can judge, or None if its outputs allow none."""
    # Twice as fast as `json.loads`, and every exported row comes here.
    case = from_json(text)
    if "atols" not in case:
        return text
    outputs, grads = _floats(case, "expected").values(), _floats(case, "expected_grads")
    # An error of _VISIBLE_ERROR in a float shows if this share of it exceeds the tolerance.
    showing, forward_atol = _VISIBLE_ERROR - case["rtol"], _widest(outputs)
    with_own_atols = (showing * size > atol for array in outputs for size, atol in zip(*array, strict=True))
    if showing * _largest(outputs) <= forward_atol and any(with_own_atols):
        return None
    smallest = min([_largest(grads.values()), *filter(None, (_largest([array]) for array in outputs))])
    kept = {name: a for name, a in grads.items() if _widest([a]) <= max(forward_atol, _WIDEST_SHARE * smallest)}
    if showing * _largest(kept.values()) <= max(forward_atol, _widest(kept.values())):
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
