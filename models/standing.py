"""SQL that decides which check stands for a row, whether the row needs another, and which Warp version's row counts."""

from packaging.version import Version
from sqlalchemy import (
    ColumnElement,
    Connection,
    FromClause,
    Join,
    and_,
    case,
    exists,
    false,
    func,
    or_,
    select,
    true,
    union,
)

from warpmill.models.tables import artifacts, checks, failures, kernels, members
from warpmill.records.program import PROGRAM_ROLE
from warpmill.records.results import CheckRequest
from warpmill.records.states import CheckLevel, Outcome, Verdict
from warpmill.records.targets import BACKENDS
from warpmill.records.versions import CHECKER_VERSION

_LEVELS = list(CheckLevel)
_ON_GPU = [backend.name for backend in BACKENDS if backend.on_gpu]


def _rank(level: ColumnElement[str]) -> ColumnElement[int]:
    return case({each: rank for rank, each in enumerate(_LEVELS)}, value=level)


def is_on_gpu(check: FromClause) -> ColumnElement[bool]:
    return func.coalesce(check.c.backend.in_(_ON_GPU), False)


def same_row(a: FromClause, b: FromClause) -> ColumnElement[bool]:
    return and_(*(a.c[name] == b.c[name] for name in ("kernel_id", "target", "warp_version")))


def in_job(table: FromClause, job_id: int | None) -> list[ColumnElement[bool]]:
    same = (members.c.kernel_id == table.c.kernel_id, members.c.target == table.c.target)
    return [] if job_id is None else [exists().where(members.c.job_id == job_id, *same)]


def mismatched(check: FromClause) -> ColumnElement[bool]:
    return or_(check.c.forward_check == Verdict.MISMATCH, check.c.backward_check == Verdict.MISMATCH)


def outcome(check: FromClause) -> ColumnElement[str]:
    passed = check.c.forward_check == Verdict.PASSED
    return case((mismatched(check), Outcome.MISMATCHED), (passed, Outcome.PASSED), else_=Outcome.UNCHECKED)


def checked_on(check: FromClause) -> ColumnElement[str]:
    return case((check.c.forward_check != Verdict.NOT_RUN, func.coalesce(check.c.device, check.c.backend)))


def has_latest_launch(check: FromClause) -> ColumnElement[bool]:
    """Whether the check used the kernel's latest captured launch, or none if the kernel has none."""
    own = kernels.alias()
    latest = select(own.c.launch_id).where(own.c.id == check.c.kernel_id).correlate(check).scalar_subquery()
    return check.c.launch_id.is_not_distinct_from(latest)


def _is_of_another_program(check: FromClause) -> ColumnElement[bool]:
    """Whether the check found a program's fault, and the kernel has since been taken from elsewhere or mended."""
    return (func.coalesce(check.c.mismatch["role"].as_string(), "") == PROGRAM_ROLE) & ~has_latest_launch(check)


def _is_overruled(check: FromClause) -> ColumnElement[bool]:
    """Whether a later check has taken this one's verdict away."""
    later = checks.alias()
    # Some faults show only on a card, or only in optimized code.
    as_strong = (is_on_gpu(later) | ~is_on_gpu(check)) & (later.c.optimized | ~check.c.optimized)
    agrees = and_(*(later.c[name] == check.c[name] for name in ("forward_check", "backward_check")))
    only_confirms_a_card = agrees & is_on_gpu(check) & ~is_on_gpu(later)
    # A newer checker corrects an older one, even by declining to judge.
    corrects = (later.c.checker_version > check.c.checker_version) & case(
        (mismatched(check), as_strong), else_=~only_confirms_a_card
    )
    repeats = (later.c.repeat_of == check.c.id) & (later.c.forward_check != Verdict.NOT_RUN)
    is_corrected = exists().where(same_row(later, check), later.c.decisive, corrects | repeats).correlate(check)
    return is_corrected | _is_of_another_program(check)


def is_open_mismatch(check: FromClause) -> ColumnElement[bool]:
    """Whether the check is a mismatch that nothing has overruled."""
    return mismatched(check) & ~_is_overruled(check)


def with_standing_check(artifact: FromClause, check: FromClause = checks) -> Join:
    """Join each artifact to the one check that stands for it. docs/checks.md has the rules."""
    rival = checks.alias()
    precedence = (
        ~_is_of_another_program(rival),
        # A check that only compiled, or whose backend could not run the kernel, takes no verdict away.
        rival.c.decisive,
        _rank(rival.c.level),
        ~_is_overruled(rival),
        rival.c.forward_check == Verdict.MISMATCH,
        rival.c.backward_check == Verdict.MISMATCH,
        rival.c.forward_check == Verdict.PASSED,
        has_latest_launch(rival),
        is_on_gpu(rival),
        rival.c.checker_version,
        rival.c.optimized,
    )
    best = select(rival.c.id).where(same_row(rival, artifact)).order_by(*(key.desc() for key in precedence), rival.c.id)
    return artifact.join(check, check.c.id == best.limit(1).correlate(artifact).scalar_subquery())


STANDING_ROWS = with_standing_check(artifacts).join(kernels, kernels.c.id == artifacts.c.kernel_id)


def is_to_be_retested(check: FromClause, request: CheckRequest) -> ColumnElement[bool]:
    """Whether the check is a mismatch that the request should try to overrule, and has the hardware to."""
    if request.level is not CheckLevel.RUN:
        return false()
    is_due = true() if request.mismatches else check.c.checker_version < CHECKER_VERSION
    return is_open_mismatch(check) & is_due & (true() if request.on_gpu else ~is_on_gpu(check))


def is_settled(row: FromClause, request: CheckRequest) -> ColumnElement[bool]:
    """Whether a row or a failure is stored that makes the requested check unnecessary."""
    check, failure = checks.alias(), failures.alias()
    to_retest = exists().where(same_row(check, row), is_to_be_retested(check, request))
    if request.mismatches:
        return ~to_retest

    def current(version: ColumnElement[int]) -> ColumnElement[bool]:
        # Whether code compiles does not depend on the checker.
        return version >= CHECKER_VERSION if request.level is CheckLevel.RUN else true()

    as_strong = and_(
        check.c.level.in_(_LEVELS[_LEVELS.index(request.level) :]),
        check.c.optimized if request.optimize and request.backends else true(),
        is_on_gpu(check) if request.on_gpu and request.level is CheckLevel.RUN else true(),
        has_latest_launch(check) if request.level is CheckLevel.RUN else true(),
    )
    failed = exists().where(same_row(failure, row))
    # The host cannot replace a failure on a card, whichever checker met it.
    beyond_reach = false() if request.on_gpu else failure.c.on_gpu
    failed_for_good = failed.where(current(failure.c.checker_version) | beyond_reach)
    # A new capture is checked even if the kernel is known to be wrong, since its program has a verdict of its own.
    own = kernels.alias()
    is_captured = exists().where(own.c.id == check.c.kernel_id, own.c.launch_id.is_not(None)).correlate(check)
    is_known_wrong = is_open_mismatch(check) & (has_latest_launch(check) | ~is_captured)
    is_enough = current(check.c.checker_version) & (as_strong | is_known_wrong)
    checked = exists().where(same_row(check, row), is_enough) & ~to_retest & ~failed
    return checked if request.retry else failed_for_good | checked


def is_as_demanding(
    failure: FromClause, level: ColumnElement[str], optimized: ColumnElement[bool], on_gpu: ColumnElement[bool]
) -> ColumnElement[bool]:
    """Whether a check of this strength would have met the failure, if its cause were still there."""
    return and_(_rank(level) >= _rank(failure.c.level), optimized | ~failure.c.optimized, on_gpu | ~failure.c.on_gpu)


def replaces(check: FromClause, failure: FromClause) -> ColumnElement[bool]:
    """Whether a check replaces a failure. An older checker's gives way to any whole check on the same hardware."""
    newer = (check.c.checker_version > failure.c.checker_version) & (check.c.level == CheckLevel.RUN)
    newer &= is_on_gpu(check) | ~failure.c.on_gpu
    alike = is_as_demanding(failure, check.c.level, check.c.optimized, is_on_gpu(check))
    return same_row(check, failure) & (newer | alike)


def stored_versions(connection: Connection) -> list[str]:
    """List the versions of Warp that have a row or a failure, oldest first."""
    return sorted(connection.scalars(union(*(select(t.c.warp_version) for t in (artifacts, failures)))), key=Version)


def is_newest(table: FromClause, versions: list[str]) -> ColumnElement[bool]:
    """Whether no version that comes later in `versions` has a row for the same kernel and target."""
    if len(versions) < 2:
        return true()
    other, ranks = artifacts.alias(), {version: rank for rank, version in enumerate(versions)}
    is_later = case(ranks, value=other.c.warp_version) > case(ranks, value=table.c.warp_version)
    same = (other.c.kernel_id == table.c.kernel_id, other.c.target == table.c.target)
    return ~exists().where(*same, is_later).correlate(table)
