"""What a query for one point of a mesh found, as a struct or in the caller's variables."""

from collections.abc import Mapping

import numpy as np

from warpmill.reference.builtins.geometry.bodies import VEC3, seek_both
from warpmill.reference.builtins.registry import Call
from warpmill.reference.machine.numeric import Numeric, numeric
from warpmill.reference.machine.types import BOOL, FLOAT, INT, Data, Struct
from warpmill.reference.machine.values import Record, Value, blend, spread

_SHARED = (("result", BOOL), ("sign", FLOAT), ("face", INT), ("u", FLOAT), ("v", FLOAT))
POINT_HIT = Struct("MeshQueryPoint", _SHARED)
RAY_HIT = Struct("MeshQueryRay", (*_SHARED, ("t", FLOAT), ("normal", VEC3)))


def hit(call: Call, struct: Struct, found: Data, **parts: Data) -> Record:
    """A miss is all zeros."""
    seek_both(call, "hit", found)
    fields: dict[str, Value] = {"result": Numeric(BOOL, found)}
    for name, data in parts.items():
        type_ = {"face": INT, "normal": VEC3}.get(name, FLOAT)
        fields[name] = call.lanes.result(type_, np.where(spread(found, data), data, 0))
    return Record(struct, fields)


def handed_out(call: Call, found: Record, first: int, variables: Mapping[str, Numeric]) -> Value:
    """The older form: a hit changes the arguments from position `first` on, and a miss leaves them."""
    result = numeric(found.fields["result"])
    for position, (name, old) in enumerate(variables.items(), first):
        call.update(position, blend(result.data, found.fields[name], old))
    return result
