"""The request for a kernel's PTX."""

from dataclasses import dataclass

from warpmill.compiler.protocol import Generated, Request, Stage
from warpmill.records.results import Ptx


@dataclass(frozen=True, kw_only=True)
class MakePtx(Request[Generated, Ptx]):
    """Compile each kernel alone, as Warp does by default. This needs no card."""

    first_stage = Stage.COMPILE
    answer_type = Ptx
    answered_by = "warpmill.compiler.child.ptx"
    arch: int
