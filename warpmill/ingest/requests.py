"""The requests that ingesting sends to a compiler process, and their answers."""

from dataclasses import dataclass

from warpmill.compiler.protocol import Fault, Request, Stage

_ANSWERED_BY = "warpmill.ingest.child.discovery"


@dataclass(frozen=True, kw_only=True)
class SourceFile:
    path: str
    # The folder to put on `sys.path`, and the name to import from there. A file outside any package has no name.
    root: str
    module: str | None
    # The file's name in messages and rows. It is never an absolute path.
    label: str = ""
    # Whether the user named this very file, and not a folder that holds it.
    named: bool = False


@dataclass(frozen=True, kw_only=True)
class Lifted:
    """One kernel of a file. It has either a self-contained `source`, or the `reason` why it could not be lifted."""

    name: str
    line: int
    source: str | None = None
    reason: str = ""
    # Whether Warp itself refuses the kernel.
    rejected: bool = False
    # Whether it is inside an `if` or a `try` block that the import did not run, as under `if HAS_TORCH:`.
    guarded: bool = False
    # The types that we chose, if the kernel is generic and declares no overload.
    chosen_types: str = ""
    # If its tiles do not fit a target's usual block: the size that they need, and whether the CPU's one thread fits.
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
    """A kernel that is lifted but not yet verified. If it has no `sources`, then `kernel.reason` says why."""

    kernel: Lifted
    # The C++ of the live kernel, and the sources that may give the same, with the fewest settings first.
    original: str = ""
    sources: tuple[str, ...] = ()


class Verify(Request[Draft, Lifted]):
    """Choose, for each draft, the first source that gives the same IR as the live kernel."""

    first_stage = Stage.LIFT
    answered_by = _ANSWERED_BY
