"""Writes the launches that a row does not show as text for the database, and reads them back.

Nobody reads these, so arrays are kept as their bytes. That is ten times faster than a test case's JSON.
"""

import json
from base64 import b64decode, b64encode
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
from pydantic import ConfigDict, TypeAdapter

from warpmill.reference.case import Case
from warpmill.reference.machine.types import Data, DType

_ARRAY = "$array"


@cache
def _name_of(dtype: DType) -> str:
    """NumPy works a type's name out anew each time, which takes longer than packing the array."""
    return dtype.name


def _packed(array: Data) -> dict[str, object]:
    return {_ARRAY: (_name_of(array.dtype), array.shape, b64encode(array.tobytes()).decode())}


def _unpacked(value: dict[str, Any]) -> object:
    if _ARRAY not in value:
        return value
    dtype, shape, data = value[_ARRAY]
    return np.frombuffer(b64decode(data), dtype).reshape(shape)


def pack(cases: Sequence[Case]) -> str:
    # A float64 that is passed by value may be a NumPy scalar, which JSON would take for a plain number.
    documents = [vars(case) | {"args": {path: np.asarray(data) for path, data in case.args.items()}} for case in cases]
    return json.dumps(documents, default=_packed, separators=(",", ":"))


_CASES = TypeAdapter(list[Case], config=ConfigDict(arbitrary_types_allowed=True))


def unpack(text: str) -> list[Case]:
    return _CASES.validate_python(json.loads(text or "[]", object_hook=_unpacked))
