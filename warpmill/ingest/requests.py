"""What ingesting asks of a compiler process, and the answers."""

from dataclasses import dataclass

from warpmill.compiler.protocol import Fault, Request, Stage

_ANSWERED_BY = "warpmill.ingest.child.discovery"


@dataclass(frozen=True, kw_only=True)
class SourceFile:
    path: str
    # What to put on `sys.path`, and the name to import from there; no name for a file outside any package.
    root: str
    module: str | None


@dataclass(frozen=True, kw_only=True)
class Lifted:
    """A kernel of a file, with a source that stands alone or else the reason why there is none."""

    name: str
    line: int
    source: str | None = None
    reason: str = ""
    # Whether it is Warp that refuses the kernel.
    rejected: bool = False
    # Whether it stands in an `if` or a `try` that the import passed over, as after `except ImportError`.
    guarded: bool = False
    # For a generic kernel that declares no overload: the types that were found for it.
    chosen_types: str = ""
    # For a kernel whose tiles do not fit a target's usual block: the size on a GPU, and whether one thread will do.
    block_dim: int | None = None
    fits_cpu: bool = True


class Lift(Request[SourceFile, list[Lifted] | Fault]):
    """Import each file, and lift its kernels."""

    first_stage = Stage.IMPORT
    answered_by = _ANSWERED_BY


class LiftWithoutImport(Lift):
    """Lift the kernels of a file that cannot be imported, running only the statements that they need."""


@dataclass(frozen=True, kw_only=True)
class Draft:
    """A live kernel's C++, and the sources that may give it, the plainest first. Without any, `found` says why."""

    found: Lifted
    original: str = ""
    sources: tuple[str, ...] = ()


class Verify(Request[Draft, Lifted]):
    """Choose each draft's source."""

    first_stage = Stage.LIFT
    answered_by = _ANSWERED_BY
