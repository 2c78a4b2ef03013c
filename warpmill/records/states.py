"""The words that the database stores for states and kinds."""

from enum import StrEnum, auto


class CheckLevel(StrEnum):
    """How far a kernel is checked, from weakest to strongest."""

    NONE = auto()
    COMPILE = auto()
    RUN = auto()


class Verdict(StrEnum):
    """Of one direction of a kernel."""

    PASSED = auto()
    MISMATCH = auto()
    NOT_RUN = auto()
    NO_BACKWARD = auto()


class Outcome(StrEnum):
    """How a kernel ended on a target. The first three are stored rows."""

    PASSED = auto()
    UNCHECKED = auto()
    MISMATCHED = auto()
    FAILED = auto()


class OriginKind(StrEnum):
    GENERATED = auto()
    INGESTED = auto()
    DERIVED = auto()


class ChunkState(StrEnum):
    PENDING = auto()
    QUEUED = auto()
    RUNNING = auto()
    DONE = auto()
    ABANDONED = auto()


class JobState(StrEnum):
    QUEUED = auto()
    RUNNING = auto()
    DONE = auto()
    CANCELLED = auto()

    @property
    def is_over(self) -> bool:
        return self in (JobState.DONE, JobState.CANCELLED)


class Step(StrEnum):
    """A part of a chunk's work whose time is counted."""

    GENERATE = auto()
    CODEGEN = auto()
    REFERENCE = auto()
    BUILD = auto()
