"""Derive kernels from those of another job, and record where each came from."""

import logging
from collections.abc import Sequence

from warpmill.derive.derive import Edited, derive
from warpmill.errors import UsageError
from warpmill.models import lookup
from warpmill.models.database import Database
from warpmill.records.fingerprint import describe
from warpmill.records.results import PLACE_SEPARATOR, Derivation, Entry, Origin
from warpmill.records.spec import GENERATOR_VERSION
from warpmill.records.states import OriginKind
from warpmill.records.targets import Target

# A job lists its kernels by file and line, so those nearest to a parent are the most like it.
_RELATIVES = 8

_log = logging.getLogger(__name__)


def _edited(parent: Entry, relatives: Sequence[Entry], spec: Derivation) -> Edited | None:
    sources = [relative.kernel.source for relative in relatives]
    try:
        return derive(parent.kernel.source, spec.seed, sources)
    except Exception as error:
        # Any library's code can arrive here, and one kernel must not stop a job. It is still a bug, so log it.
        _log.warning("seed %d passes over kernel %s, on which an edit failed: %r", spec.seed, parent.kernel.id, error)
        return None


def derived_entries(database: Database, job_id: int, seeds: range) -> list[Entry]:
    """Derive a kernel for each seed from the kernels of an ingest or a capture."""
    target, count = lookup.count_parents(database, job_id)
    specs = (Derivation(seed=seed, generator_version=GENERATOR_VERSION) for seed in seeds)
    return [_derived_entry(database, job_id, target, count, spec) for spec in specs]


def _derived_entry(database: Database, job_id: int, target: Target, count: int, spec: Derivation) -> Entry:
    """Derive one kernel. Seeds take the parents in turn, and a parent to which no edit applies is skipped."""
    for position in ((spec.seed + step) % count for step in range(count)):
        first = max(0, min(position - _RELATIVES // 2, count - _RELATIVES - 1))
        relatives = lookup.member_entries(database, job_id, target, range(first, first + _RELATIVES + 1))
        parent = relatives.pop(position - first)
        if (made := _edited(parent, relatives, spec)) is not None:
            ancestors = [parent] if made.donor is None else [parent, relatives[made.donor]]
            places = dict.fromkeys(ancestor.origin.place or ancestor.origin.kind for ancestor in ancestors)
            ids = tuple(ancestor.kernel.id for ancestor in ancestors)
            origin = Origin(kind=OriginKind.DERIVED, spec=spec, place=PLACE_SEPARATOR.join(places), ancestor_ids=ids)
            return Entry(kernel=describe(made.program.source), origin=origin)
    raise UsageError(f"no edit applies to any kernel of job {job_id}")
