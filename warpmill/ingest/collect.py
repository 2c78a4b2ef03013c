"""Lifting the kernels of many files, in child processes."""

import queue
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, field
from itertools import groupby
from typing import NamedTuple

from warpmill.compiler.process import CompilerProcess
from warpmill.compiler.protocol import Fault, Stage
from warpmill.ingest.files import Candidate, inspect_file, package_of
from warpmill.ingest.requests import Lift, Lifted, LiftWithoutImport, SourceFile
from warpmill.models.problems import Finding, Problem
from warpmill.records.fingerprint import describe
from warpmill.records.results import Entry, Origin
from warpmill.records.states import OriginKind
from warpmill.system.settings import Settings
from warpmill.system.text import headline

_FINDINGS: dict[str, str] = {
    Finding.NOT_RUN: "not run",
    Finding.FORWARD_MISMATCH: "wrong result",
    Finding.BACKWARD_MISMATCH: "wrong gradient",
}


class Lifting(NamedTuple):
    answer: list[Lifted] | Fault
    # Why the file could not be imported, if it could not.
    unimported: str = ""


class Found(NamedTuple):
    place: str
    entry: Entry


@dataclass(kw_only=True)
class Harvest:
    kernels: list[Found] = field(default_factory=list)
    # One line for each kernel or file that gave nothing.
    skipped: list[str] = field(default_factory=list)
    # What else a user should know of how the kernels were taken.
    notes: list[str] = field(default_factory=list)
    # Whether a skipped one is a file that the user named.
    named_file_failed: bool = False
    # Whether one is a kernel that Warp itself refuses.
    rejected: bool = False

    @property
    def entries(self) -> list[Entry]:
        """Kernels with the same source count once."""
        return list({found.entry.kernel.id: found.entry for found in reversed(self.kernels)}.values())[::-1]

    def findings(self, problems: Sequence[Problem]) -> list[str]:
        """A line for each kernel and kind of problem, with the kernel's file and line."""
        by_kernel: dict[str | None, dict[str, list[Problem]]] = {}
        for problem in problems:
            by_kernel.setdefault(problem.kernel_id, {}).setdefault(problem.stage, []).append(problem)
        return [
            f"{_FINDINGS.get(stage, f'failed at {stage}')}: {place} {entry.kernel.name} "
            f"({', '.join(problem.target for problem in alike)}; id {entry.kernel.id[:12]}): "
            f"{headline(alike[0].message)}"
            for place, entry in self.kernels
            for stage, alike in by_kernel.get(entry.kernel.id, {}).items()
        ]

    def skip_file(self, candidate: Candidate, reason: str) -> None:
        self.skipped.append(f"{candidate.label}: {reason}")
        self.named_file_failed |= candidate.named


def _choices(label: str, kernels: Sequence[Lifted]) -> Iterator[str]:
    """What the lifted sources have that their author did not write."""
    for place, group in groupby(kernels, lambda kernel: f"{label}:{kernel.line} {kernel.name}"):
        overloads = list(group)
        if types := sorted({kernel.chosen_types for kernel in overloads} - {""}):
            yield f"chose types for {place}, which is generic with no declared overload: {'; '.join(types)}"
        for size, fits_cpu in sorted({(each.block_dim, each.fits_cpu) for each in overloads if each.block_dim}):
            only = "" if fits_cpu else "; it fails on the CPU, where a block is one thread"
            yield f"chose blocks of {size} threads for {place}, as its tiles need{only}"


def add_lifted(harvest: Harvest, candidate: Candidate, lifting: Lifting, license_: str | None) -> None:
    answer, unimported = lifting
    if isinstance(answer, Fault):
        before = f"import failed: {unimported}; without importing, " if unimported else ""
        harvest.skip_file(candidate, f"{before}{answer.stage} failed: {answer.message.splitlines()[0]}")
        return
    if unimported and (answer or candidate.named):
        harvest.notes.append(f"read {candidate.label} without importing it: {unimported}")
        harvest.named_file_failed |= candidate.named and not any(kernel.source for kernel in answer)
    if not answer and candidate.named:
        harvest.skip_file(candidate, "it has no kernels")
    harvest.notes += _choices(candidate.label, [kernel for kernel in answer if kernel.source])
    package = package_of(candidate.file)
    for kernel in answer:
        place = f"{candidate.label}:{kernel.line}"
        if kernel.source is None:
            why = (
                kernel.reason
                if "\n" not in kernel.reason
                else f"{kernel.reason.partition(':')[0]}: {headline(kernel.reason)}"
            )
            harvest.skipped.append(f"{place} {kernel.name}: {why}")
            harvest.rejected |= kernel.rejected
        else:
            origin = Origin(
                kind=OriginKind.INGESTED,
                place=f"{package.name} {package.version} {place}" if package else place,
                license=license_ or (package.license if package else None),
            )
            entry = Entry(kernel=describe(kernel.source), origin=origin)
            harvest.kernels.append(Found(place, entry))


def _ask(compiler: CompilerProcess, request: Lift, file: SourceFile) -> list[Lifted] | Fault:
    answers, fault = compiler.ask(request, [file])
    return fault or answers[0]


def lift_file(compiler: CompilerProcess, file: SourceFile) -> Lifting:
    answer = _ask(compiler, Lift(), file)
    if not isinstance(answer, Fault):
        return _with_guarded(compiler, file, answer)
    if answer.stage is not Stage.IMPORT:
        return Lifting(answer)
    return Lifting(_ask(compiler, LiftWithoutImport(), file), answer.message.splitlines()[0])


def _with_guarded(compiler: CompilerProcess, file: SourceFile, imported: list[Lifted]) -> Lifting:
    """A file that catches the error of a missing package imports well, and defines no kernels."""
    guarded = {kernel.line for kernel in imported if kernel.guarded}
    read = _ask(compiler, LiftWithoutImport(), file) if guarded else []
    gained = [] if isinstance(read, Fault) else [each for each in read if each.line in guarded and not each.guarded]
    lines = {kernel.line for kernel in gained}
    kernels = sorted((*gained, *(each for each in imported if each.line not in lines)), key=lambda each: each.line)
    return Lifting(kernels, "its import passes over some of its kernels" if gained else "")


def collect(
    files: Sequence[Candidate],
    settings: Settings,
    license_: str | None,
    jobs: int,
    on_progress: Callable[[int, int], None],
) -> Harvest:
    harvest, wanted = Harvest(), []
    for candidate in {candidate.file.path: candidate for candidate in files}.values():
        worth_importing, fault = inspect_file(candidate)
        if fault is not None:
            harvest.skip_file(candidate, fault)
        elif worth_importing:
            wanted.append(candidate)
    idle: queue.Queue[tuple[CompilerProcess, str]] = queue.Queue()

    def lift(candidate: Candidate) -> Lifting:
        compiler, last_root = idle.get()
        # The modules of one package share a process. Anything else might clash with what is imported there.
        root = candidate.file.root if candidate.file.module else candidate.file.path
        try:
            if root != last_root:
                compiler.stop()
            return lift_file(compiler, candidate.file)
        finally:
            idle.put((compiler, root))

    with ExitStack() as stack:
        for _ in range(jobs):
            idle.put((stack.enter_context(CompilerProcess(settings)), ""))
        pool = ThreadPoolExecutor(jobs)
        stack.callback(pool.shutdown, cancel_futures=True)
        for done, (candidate, answer) in enumerate(zip(wanted, pool.map(lift, wanted), strict=True), 1):
            add_lifted(harvest, candidate, answer, license_)
            on_progress(done, len(wanted))
    return harvest
