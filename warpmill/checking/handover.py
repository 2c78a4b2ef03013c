"""What a chunk makes for the other target while that costs little, and leaves for its twin.

It saves work and proves nothing: the twin compiles, launches and judges these texts as it would its own.
"""

from dataclasses import dataclass, field
from functools import cache
from typing import NamedTuple

from pydantic import TypeAdapter, ValidationError

from warpmill.compiler.protocol import Generated
from warpmill.records.targets import Target
from warpmill.records.versions import TRANSLATOR_VERSION
from warpmill.standalone.translate import Translation


class Translated(NamedTuple):
    """A kernel's plainest translation, and whether a gradient was asked for."""

    translation: Translation
    backward: bool


@dataclass(frozen=True, kw_only=True)
class Handover:
    """Texts for one target, by kernel id."""

    translator_version: int = TRANSLATOR_VERSION
    irs: dict[str, Generated] = field(default_factory=dict)
    translations: dict[str, Translated] = field(default_factory=dict)

    def packed(self) -> str | None:
        return _adapter().dump_json(self).decode() if self.irs or self.translations else None

    @classmethod
    def unpacked(cls, text: str | None) -> "Handover":
        """Read one back. It is empty if there was none, or if another release wrote it."""
        try:
            found = _adapter().validate_json(text or "{}")
        except ValidationError:
            return cls()
        return found if found.translator_version == TRANSLATOR_VERSION else cls()


@cache
def _adapter() -> TypeAdapter[Handover]:
    return TypeAdapter(Handover)


@dataclass(frozen=True, kw_only=True)
class Sharing:
    """What a chunk's twin left for it, and what it is leaving for its twin."""

    received: Handover = field(default_factory=Handover)
    # The twin's target, if the twin is still to run.
    other_target: Target | None = None
    left: Handover = field(default_factory=Handover)
