"""The words that the database stores for states and kinds."""

from enum import StrEnum, auto


class CheckLevel(StrEnum):
    """How far a kernel is checked, from weakest to strongest."""

    NONE = auto()
    COMPILE = auto()
    RUN = auto()


class Verdict(StrEnum):
    """The result of running code against the reference.

    A row's direction is passed, mismatch, not_run or no_backward.
    A model's answer is passed, wrong, compile_error, crashed, timeout or not_run.
    """

    PASSED = auto()
    MISMATCH = auto()
    NOT_RUN = auto()
    NO_BACKWARD = auto()
    WRONG = auto()
    COMPILE_ERROR = auto()
    CRASHED = auto()
    TIMEOUT = auto()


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
    STANDALONE = auto()
    PTX = auto()
