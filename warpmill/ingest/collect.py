"""Lifting the kernels of many files in child processes, and noting what was skipped and why."""

import queue
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, field
from itertools import groupby
from typing import NamedTuple

from warpmill.compiler.process import CompilerProcess
from warpmill.compiler.protocol import Fault, Stage
from warpmill.ingest.files import UnreadableError, is_worth_importing, package_of, printable
from warpmill.ingest.requests import Lift, Lifted, LiftWithoutImport, SourceFile
from warpmill.models.problems import Problem, ProblemKind
from warpmill.records.fingerprint import describe
from warpmill.records.program import PROGRAM_FAULT, Usage
from warpmill.records.results import Entry, Origin
from warpmill.records.states import OriginKind
from warpmill.system.settings import Settings
from warpmill.system.text import headline

# Is called with the number of items that are done, and their total.
Progress = Callable[[int, int], None]
_PROBLEM_TITLES: dict[str, str] = {
    ProblemKind.NOT_RUN: "not run",
    ProblemKind.FORWARD_MISMATCH: "wrong result",
    ProblemKind.BACKWARD_MISMATCH: "wrong gradient",
}


class CollectedKernel(NamedTuple):
    # As "FILE:LINE".
    place: str
    entry: Entry


@dataclass(kw_only=True)
class Collected:
    """The kernels that an ingest or a capture took, and the lines of its report."""

    kernels: list[CollectedKernel] = field(default_factory=list)
    # One line for each kernel or file that gave nothing.
    skipped: list[str] = field(default_factory=list)
    # Lines about how the kernels were taken, such as the types that were chosen for a generic one.
    notes: list[str] = field(default_factory=list)
    # Whether a file that the user named gave nothing.
    named_file_failed: bool = False
    # Whether a kernel was skipped because Warp itself refuses it.
    rejected: bool = False

    @property
    def entries(self) -> list[Entry]:
        """The kernels to store. Of several with the same source, only the first."""
        return list({kernel.entry.kernel.id: kernel.entry for kernel in reversed(self.kernels)}.values())[::-1]

    def summary_lines(self) -> list[str]:
        """Say what was skipped, and how the kernels were taken."""
        return [printable(line) for line in (*(f"skipped {line}" for line in self.skipped), *self.notes)]

    def problem_lines(self, problems: Sequence[Problem]) -> list[str]:
        """Describe the problems in one line for each kernel and kind of problem, with the kernel's file and line."""
        by_kernel: dict[str | None, dict[str, list[Problem]]] = {}
        for problem in problems:
            by_kernel.setdefault(problem.kernel_id, {}).setdefault(problem.stage, []).append(problem)
        lines = []
        for place, entry in self.kernels:
            kernel, stages = f"{place} {entry.kernel.name}", by_kernel.get(entry.kernel.id, {})
            for stage, alike in stages.items():
                title, message = _PROBLEM_TITLES.get(stage, f"failed at {stage}"), alike[0].message
                about = f"{', '.join(problem.target for problem in alike)}; id {entry.kernel.id[:12]}"
                words = message if message.startswith(PROGRAM_FAULT) else headline(message)
                earlier = "in an earlier check, on other inputs: " if entry.launch and alike[0].on_other_inputs else ""
                lines.append(f"{title}: {kernel} ({about}): {earlier}{words}")
            # If the kernel was only compiled, or crashed, then no check has the program's faults, so add them here.
            for fault in Usage.of(entry.launch).faults:
                if not any(str(fault) in alike[0].message for alike in stages.values()):
                    lines.append(f"wrong {'gradient' if fault.of_gradient else 'result'}: {kernel}: {fault}")
        return lines

    def has_faults(self, problems: Sequence[Problem]) -> bool:
        """Whether --strict is to fail: a captured program has a fault, or one of these problems counts."""
        usages = {entry.kernel.id: Usage.of(entry.launch) for _, entry in self.kernels}

        def is_unwanted_gradient(problem: Problem) -> bool:
            """Whether an earlier check found a gradient wrong that the captured program does not ask for."""
            is_other_gradient = problem.stage == ProblemKind.BACKWARD_MISMATCH and problem.on_other_inputs
            return is_other_gradient and not usages.get(problem.kernel_id or "", Usage()).wants_every_gradient

        return any(usage.faults for usage in usages.values()) or not all(map(is_unwanted_gradient, problems))

    def skip_file(self, file: SourceFile, reason: str) -> None:
        self.skipped.append(f"{file.label}: {reason}")
        self.named_file_failed |= file.named

    def add_file(self, file: SourceFile, answer: list[Lifted] | Fault, import_error: str, license_: str | None) -> None:
        """Add what lifting a file gave. `import_error` says why it had to be read without importing, if it had."""
        if isinstance(answer, Fault):
            before = f"import failed: {import_error}; without importing, " if import_error else ""
            self.skip_file(file, f"{before}{answer.stage} failed: {answer.message.splitlines()[0]}")
            return
        if import_error and (answer or file.named):
            self.notes.append(f"read {file.label} without importing it: {import_error}")
            self.named_file_failed |= file.named and not any(kernel.source for kernel in answer)
        if not answer and file.named:
            self.skip_file(file, "it has no kernels")
        self.add_kernels(file, answer, license_)

    def add_kernels(self, file: SourceFile, kernels: Sequence[Lifted], license_: str | None) -> None:
        self.notes += _choice_notes(file.label, [kernel for kernel in kernels if kernel.source])
        package = package_of(file)
        for kernel in kernels:
            place = f"{file.label}:{kernel.line}"
            if kernel.source is None:
                self.skipped.append(f"{place} {kernel.name}: {_one_line(kernel.reason)}")
                self.rejected |= kernel.rejected
                continue
            origin = Origin(
                kind=OriginKind.INGESTED,
                place=f"{package.name} {package.version} {place}" if package else place,
                license=license_ or (package.license if package else None),
            )
            self.kernels.append(CollectedKernel(place, Entry(kernel=describe(kernel.source), origin=origin)))


def _one_line(reason: str) -> str:
    return f"{reason.partition(':')[0]}: {headline(reason)}" if "\n" in reason else reason


def _choice_notes(label: str, kernels: Sequence[Lifted]) -> Iterator[str]:
    """Tell the user of the types and block sizes that we chose, since their author did not write them."""
    for place, group in groupby(kernels, lambda kernel: f"{label}:{kernel.line} {kernel.name}"):
        overloads = list(group)
        if types := sorted({kernel.chosen_types for kernel in overloads} - {""}):
            yield f"chose types for {place}, which is generic with no declared overload: {'; '.join(types)}"
        for size, fits_cpu in sorted({(each.block_dim, each.fits_cpu) for each in overloads if each.block_dim}):
            only = "" if fits_cpu else "; it fails on the CPU, where a block is one thread"
            yield f"chose blocks of {size} threads for {place}, as its tiles need{only}"


def collect(
    files: Sequence[SourceFile], settings: Settings, license_: str | None, jobs: int, on_progress: Progress
) -> Collected:
    """Lift the kernels of these files, in `jobs` compiler processes at once."""
    collected, wanted = Collected(), []
    for file in {file.path: file for file in files}.values():
        try:
            if is_worth_importing(file):
                wanted.append(file)
        except UnreadableError as error:
            collected.skip_file(file, str(error))
    idle: queue.Queue[tuple[CompilerProcess, str]] = queue.Queue()

    def lift(file: SourceFile) -> tuple[list[Lifted] | Fault, str]:
        compiler, last_root = idle.get()
        # The modules of one package share a process. Any other file might clash with what is imported there.
        root = file.root if file.module else file.path
        try:
            if root != last_root:
                compiler.stop()
            return _lift_file(compiler, file)
        finally:
            idle.put((compiler, root))

    with ExitStack() as stack:
        for _ in range(jobs):
            idle.put((stack.enter_context(CompilerProcess(settings)), ""))
        pool = ThreadPoolExecutor(jobs)
        stack.callback(pool.shutdown, cancel_futures=True)
        for done, (file, (answer, import_error)) in enumerate(zip(wanted, pool.map(lift, wanted), strict=True), 1):
            collected.add_file(file, answer, import_error, license_)
            on_progress(done, len(wanted))
    return collected


def _lift_file(compiler: CompilerProcess, file: SourceFile) -> tuple[list[Lifted] | Fault, str]:
    """Lift the file's kernels. Also return why it had to be read without importing it, or "" if importing did."""

    def ask(request: Lift) -> list[Lifted] | Fault:
        answers, fault = compiler.ask(request, [file])
        return fault or answers[0]

    imported = ask(Lift())
    if isinstance(imported, Fault):
        if imported.stage is Stage.IMPORT:
            return ask(LiftWithoutImport()), imported.message.splitlines()[0]
        return imported, ""
    # A file that catches the error of a missing package imports without error, but may leave kernels undefined.
    guarded = {kernel.line for kernel in imported if kernel.guarded}
    read = ask(LiftWithoutImport()) if guarded else []
    gained = [] if isinstance(read, Fault) else [each for each in read if each.line in guarded and not each.guarded]
    lines = {kernel.line for kernel in gained}
    kernels = sorted((*gained, *(each for each in imported if each.line not in lines)), key=lambda each: each.line)
    return kernels, "its import passes over some of its kernels" if gained else ""
