"""`wp.expect_eq` and its kin, with which a kernel tests itself."""

import numpy as np

from warpmill.reference.builtins.registry import Call, builtin
from warpmill.reference.machine.numeric import Numeric, constant, items_of
from warpmill.reference.machine.values import Record, Value


def _gap(a: Numeric, b: Numeric) -> tuple[np.ndarray, np.ndarray]:
    """Return each lane's largest difference between two values, and how much of that may be rounding."""
    x, y = np.broadcast_arrays(a.data, b.data)
    gap = np.where(x == y, 0.0, np.abs(x - y) if a.type.is_float else np.inf)
    sizes = np.nan_to_num(np.abs(x).astype(float), posinf=0.0)
    rounding = a.type.rounding_gap * np.maximum(sizes, 1.0) if a.type.is_float else np.zeros(gap.shape)
    return gap.reshape(len(gap), -1).max(axis=1), rounding.reshape(len(gap), -1).max(axis=1)


def _numbers(value: Value) -> list[Numeric]:
    parts = value.fields.values() if isinstance(value, Record) else items_of(value)
    return [value] if isinstance(value, Numeric) else [n for part in parts if part is not value for n in _numbers(part)]


@builtin("expect_eq", "expect_neq")
def _expect(call: Call, a: Value, b: Value) -> None:
    differ = np.zeros(1, bool)
    for pair in zip(_numbers(a), _numbers(b), strict=True):
        gap, rounding = _gap(*pair)
        differ = differ | ~(gap <= rounding)
    call.lanes.expect(differ if call.name == "expect_neq" else ~differ)


@builtin("expect_near")
def _expect_near(call: Call, a: Numeric, b: Numeric, tolerance: Numeric | None = None) -> None:
    gap, rounding = _gap(a, b)
    call.lanes.expect(gap <= (tolerance or constant(1e-6)).data + rounding)
