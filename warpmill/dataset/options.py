"""The options of an export: which rows it holds, and in which form."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from warpmill.dataset.commands import as_flags, job_flags
from warpmill.dataset.splits import BENCH, BENCH_DOMAINS
from warpmill.errors import UsageError
from warpmill.generate.policies.domains import DOMAIN_NAMES
from warpmill.models.jobs import JobSpec
from warpmill.models.rows import Row, RowFilter
from warpmill.records.targets import TARGETS, Target


def is_partly_reached(row: Row) -> bool:
    """Tell whether the launches of the row's check are known to miss a part of its kernel."""
    return row["coverage"] is not None and row["coverage"] < 1


@dataclass(frozen=True, kw_only=True)
class ExportOptions:
    format: str = "parquet"
    targets: tuple[Target, ...] = TARGETS
    rows: RowFilter = field(default_factory=RowFilter)
    max_per_structure: int | None = None
    max_tokens: int | None = None
    token_budget: int | None = None
    tokenizer: str | None = None
    # Domains and features, and `bench`.
    hold_out: tuple[str, ...] = ()
    tasks: tuple[str, ...] = ()
    # None draws a wording for each prompt.
    wording: int | None = 0
    chat: bool = False
    shard_mb: int = 256
    captured_inputs: bool = False

    def __post_init__(self) -> None:
        for flag, limit in (("--max-tokens", self.max_tokens), ("--token-budget", self.token_budget)):
            if limit is not None and not self.tokenizer:
                raise UsageError(f"{flag} and --tokenizer go together")
        if self.tokenizer is not None and not (self.max_tokens or self.token_budget or self.tasks):
            raise UsageError("--tokenizer needs --max-tokens, --token-budget or --task")
        if not 0 <= (self.rows.min_coverage or 0) <= 1:
            raise UsageError(f"--min-coverage is a share from 0 to 1, not {self.rows.min_coverage}")
        if unknown := [name for name in self.held_out_features if not name.isidentifier()]:
            raise UsageError(f"unknown domain {unknown[0]!r:.40}; choose from {', '.join(DOMAIN_NAMES)}")
        if not self.tasks and (self.chat or self.wording != 0):
            raise UsageError(f"{'--chat' if self.chat else '--wording'} needs --task")

    @property
    def held_out_domains(self) -> tuple[str, ...]:
        names = {*self.hold_out, *(BENCH_DOMAINS if BENCH in self.hold_out else ())}
        return tuple(name for name in DOMAIN_NAMES if name in names)

    @property
    def held_out_features(self) -> tuple[str, ...]:
        return tuple(name for name in self.hold_out if name not in (*DOMAIN_NAMES, BENCH))

    @property
    def rows_to_read(self) -> RowFilter:
        """The filter, with forward-only rows if there is a use for them. A sample of plain rows is not for scoring."""
        has_use = self.tasks != ("backward",) if self.tasks else self.token_budget is None
        return replace(self.rows, include_forward_only=has_use, held_out_domains=self.held_out_domains)

    def is_for_scoring_only(self, row: Row) -> bool:
        """Return whether the row stays out of the splits, and is written only so that answers to it can be scored."""
        return bool(row["forward_only"]) and not self.tasks

    def is_no_fair_question(self, row: Row) -> bool:
        """Return whether the row is left out of the tasks, since its launches miss a part of its kernel."""
        return bool(self.tasks) and self.rows.min_coverage is None and is_partly_reached(row)

    def request(self, spec: JobSpec | None, listed_ids: Iterable[str] = ()) -> str:
        """Describe the export in one string. An export may replace an earlier one only if their strings are equal."""
        ids = "".join(sorted(listed_ids))
        kernels = f" {hashlib.sha256(ids.encode()).hexdigest()}" if ids else ""
        return f"{job_flags(spec) if spec else 'everything'}{kernels}{self.flags}"

    @property
    def flags(self) -> str:
        """The options as a command line, without the defaults and without a job's id, which only one database knows."""
        rows = self.rows
        given = {
            "format": self.format != "parquet" and self.format,
            "target": self.targets != TARGETS and ",".join(map(str, self.targets)),
            "type": rows.kernel_types and ",".join(rows.kernel_types),
            "size": rows.sizes and ",".join(rows.sizes),
            "min-check": rows.min_check != "none" and rows.min_check,
            "min-coverage": "0" if rows.min_coverage == 0 and self.tasks else rows.min_coverage,
            "include-mismatches": rows.include_mismatches,
            "captured-inputs": self.captured_inputs,
            "warp-version": rows.warp_version,
            "max-per-structure": self.max_per_structure,
            "max-tokens": self.max_tokens,
            "token-budget": self.token_budget,
            "tokenizer": self.tokenizer,
            "hold-out": ",".join(self.hold_out),
            "task": ",".join(self.tasks),
            "wording": "mixed" if self.wording is None else self.wording,
            "chat": self.chat,
            "shard-mb": self.shard_mb != ExportOptions.shard_mb and self.shard_mb,
        }
        return as_flags(given)
