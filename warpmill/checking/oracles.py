"""The oracles of a chunk's kernels. They live in a process of their own, which is held to the memory limit."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

from warpmill.checking.oracle import Oracle, oracle_for
from warpmill.compiler.launch import Launch, LaunchResult
from warpmill.records.results import Check, CheckRequest, StoredCases
from warpmill.records.targets import Backend
from warpmill.reference.language.module import Module
from warpmill.system.bounded import BoundedProcess

Answer = TypeVar("Answer")
# The oracles that the process has built, by their kernel's source.
_Built = dict[str, Oracle]


@dataclass(frozen=True, kw_only=True)
class Prepared:
    """What a check needs of a kernel's oracle: the launches, and the test cases from which it can be built again."""

    cases: StoredCases
    launches: list[Launch]
    # Why the backend cannot run them, though another one might.
    unfit_backend: str | None


class Oracles:
    """Prepares and judges kernels' launches. Each raises OverLimitError for a kernel that needs too much memory."""

    def __init__(self, limit_mb: int) -> None:
        self._process = BoundedProcess(partial(_call, {}), limit_mb)

    def prepare(
        self, source: str, stored: StoredCases | None, captured: str | None, request: CheckRequest, backward: bool
    ) -> Prepared | str:
        """Build the kernel's test cases and launches, or return why it cannot be tested."""
        prepared: Prepared | str = self._process.call(_prepare, source, stored, captured, request, backward)
        return prepared

    def judge(self, source: str, prepared: Prepared, results: Sequence[LaunchResult], check: Check) -> Check:
        """Return the check with the verdicts on the launches' results."""
        return self.ask(source, prepared.cases, Oracle.judge, results, check)

    def ask(self, source: str, cases: StoredCases, function: Callable[..., Answer], *args: object) -> Answer:
        """Call a function with the oracle that has these test cases, and with the arguments."""
        answer: Answer = self._process.call(_ask, source, cases, function, *args)
        return answer

    def close(self) -> None:
        self._process.close()


def _call(built: _Built, function: Callable[..., object], *args: object) -> object:
    return function(built, *args)


def _prepare(
    built: _Built, source: str, stored: StoredCases | None, captured: str | None, request: CheckRequest, backward: bool
) -> Prepared | str:
    oracle, backend = oracle_for(source, stored, captured=captured, thorough=request.thorough), request.backends[-1]
    if isinstance(oracle, str):
        return oracle
    built[source] = oracle
    return Prepared(
        cases=oracle.stored,
        launches=oracle.launches(
            backend.target.for_gpu, backward=backward and not (backend.on_gpu and oracle.case.in_order)
        ),
        unfit_backend=_why_unfit(oracle, backend),
    )


def _why_unfit(oracle: Oracle, backend: Backend) -> str | None:
    if oracle.case.single_thread_blocks and backend.target.block_dim > 1:
        return "its results depend on the size of a block, and the reference's blocks have one thread"
    if backend.on_gpu and oracle.case.only_in_order:
        return "its results depend on the order of its threads, which only the host fixes"
    if backend.on_gpu and oracle.case.needs_exact_filtering:
        return "it samples a texture between its texels, where a GPU's weights have only 8 bits"
    return None


def _ask(built: _Built, source: str, cases: StoredCases, function: Callable[..., object], *args: object) -> object:
    # The process that built the oracle may have been replaced since.
    if source not in built or built[source].stored != cases:
        built[source] = Oracle(Module(source), cases)
    return function(built[source], *args)
