"""The `export` and `report` commands."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Option

from warpmill.cli import options as o
from warpmill.errors import UsageError
from warpmill.system.usage import cores

if TYPE_CHECKING:
    from warpmill.dataset.options import ExportOptions
    from warpmill.models.database import Database

JobFilter = Annotated[int | None, Option("--job", metavar="JOB", help="Only this job's rows.")]


def export(
    out: Annotated[Path, Option(metavar="DIR", help="The dataset's folder.")],
    format_: o.Format = "parquet",
    job: JobFilter = None,
    targets: o.Targets = "cpu,cuda",
    types: o.Types = None,
    sizes: Annotated[
        str | None, Option("--size", metavar="S,...", help="Of small, medium, large, huge. [default: all]")
    ] = None,
    min_check: Annotated[
        Literal["none", "compile", "forward", "run", "gpu"],
        Option(
            help="Only rows that compiled; passed forward; passed both ways; or did so on their own kind of device."
        ),
    ] = "none",
    min_coverage: Annotated[
        float | None,
        Option(
            metavar="F", help="Only rows whose check reaches this share of the kernel. [default: 0; with --task, 1]"
        ),
    ] = None,
    include_mismatches: Annotated[bool, Option("--include-mismatches", help="Keep rows that failed a check.")] = False,
    captured_inputs: o.CapturedInputs = False,
    warp_version: Annotated[
        str | None, Option(metavar="V", help="Only the rows that this Warp generated. [default: each kernel's newest]")
    ] = None,
    max_per_structure: Annotated[int | None, Option(metavar="N", min=1, help="At most N kernels of a shape.")] = None,
    max_tokens: Annotated[int | None, Option(metavar="N", min=1, help="Drop longer rows.")] = None,
    token_budget: Annotated[
        int | None, Option(metavar="N", min=1, help="Keep a random sample of at most N tokens in all.")
    ] = None,
    tokenizer: Annotated[str | None, Option(metavar="NAME_OR_PATH", help="What counts the tokens.")] = None,
    hold_out: Annotated[
        list[str] | None,
        Option(
            metavar="NAME,...",
            help="Move the kernels of this domain, or with this feature, to the test split. "
            "`bench` stands for the domains of the benchmark.",
        ),
    ] = None,
    tasks: Annotated[
        list[str] | None,
        Option(
            "--task",
            metavar="T,...",
            help="Write prompts and completions. Of forward, backward, python, standalone, gradient.",
        ),
    ] = None,
    wording: Annotated[
        str,
        Option(metavar="N|mixed", help="The prompts' wording, from 0 to 3. Each gives the rules and the signature."),
    ] = "0",
    chat: Annotated[bool, Option("--chat", help="With --task, write messages.")] = False,
    shard_mb: Annotated[int, Option(metavar="MB", min=1, help="The most text in one file.")] = 256,
    overwrite: o.Overwrite = False,
    jobs: o.Jobs = None,
    db: o.Db = None,
    broker: o.UnusedBroker = None,
) -> None:
    """Write the stored rows as a Hugging Face dataset folder."""
    from warpmill.dataset.options import ExportOptions
    from warpmill.dataset.splits import held_out_name
    from warpmill.models.rows import RowFilter
    from warpmill.prompts import TASKS, WORDINGS
    from warpmill.records.spec import KERNEL_TYPES, SIZES

    kernel_types = None if types is None else o.choices(types, KERNEL_TYPES, "kernel type")
    wanted_sizes = None if sizes in (None, "mixed") else o.choices(sizes, SIZES, "size")
    rows = RowFilter(
        job=job,
        kernel_types=kernel_types,
        sizes=wanted_sizes,
        min_check=min_check,
        min_coverage=min_coverage,
        include_mismatches=include_mismatches,
        warp_version=warp_version,
    )
    held_out = {held_out_name(name) for names in hold_out or () for name in names.split(",")}
    wanted_tasks = o.choices(",".join(tasks), TASKS, "task") if tasks else ()
    wordings = {str(number): number for number in WORDINGS} | {"mixed": None}
    if wording not in wordings:
        raise UsageError(f"unknown wording {wording!r}; choose from {', '.join(wordings)}")
    options = ExportOptions(
        format=format_,
        targets=o.targets_from(targets),
        rows=rows,
        max_per_structure=max_per_structure,
        max_tokens=max_tokens,
        token_budget=token_budget,
        tokenizer=tokenizer,
        hold_out=tuple(sorted(held_out)),
        tasks=tuple(task for task in TASKS if task in wanted_tasks),
        wording=wordings[wording],
        chat=chat,
        shard_mb=shard_mb,
        captured_inputs=captured_inputs,
    )
    write_dataset(o.existing_database(db), out, options, overwrite, jobs or cores())


def write_dataset(database: "Database", out: Path, options: "ExportOptions", overwrite: bool, processes: int) -> None:
    """Export with a progress bar, and print a summary."""
    from warpmill.cli.progress import note, progress_bar
    from warpmill.dataset.export import export as write

    with progress_bar("rows", total_is_bound=True) as update:
        counts = write(database, out, options, overwrite, update, processes)
    parts = ", ".join(f"{target}/{split} {count:,}" for (target, split), count in sorted(counts.rows.items()))
    print(f"exported {counts.rows.total():,} rows to {out}: {parts or 'every split is empty'}")
    if counts.for_scoring:
        print(
            f"left {counts.for_scoring:,} rows with a wrong gradient out of the splits; "
            "they still serve every --task but backward"
        )
    for task, count in sorted(counts.lacking.items()):
        print(f"left {count:,} rows out of --task {task}, because they have no such standalone code")
    if counts.changing_arrays:
        print(f"left {counts.changing_arrays:,} rows out of --task backward, because that pass changes an array")
    if counts.partly_reached:
        print(
            f"left out {counts.partly_reached:,} rows whose checks miss a branch, so that answers cannot be scored; "
            "for fine-tuning, --min-coverage 0 keeps them"
        )
    if options.tokenizer:
        print(f"{counts.tokens.total():,} tokens")
    if counts.like_real:
        print(f"left {counts.like_real:,} rows out of train, because a real kernel has their shape")
    if counts.without_domain:
        print(f"left out {counts.without_domain:,} older rows that have no domain; `warpmill recheck` gives them one")
    if counts.left_out:
        note(f"warning: --token-budget has no room for a row of {', '.join(map(str, counts.left_out))}")


def report(
    out: Annotated[Path, Option(metavar="FILE.html", help="The page to write.")],
    job: JobFilter = None,
    limit: Annotated[
        int, Option(metavar="N", min=1, help="Show the code of at most N rows. The page stays under 3 MB.")
    ] = 200,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace a file that is not an earlier report.")] = False,
    captured_inputs: o.CapturedInputs = False,
    db: o.Db = None,
    broker: o.UnusedBroker = None,
) -> None:
    """Write one self-contained page about the stored rows."""
    from warpmill.cli.progress import progress_bar
    from warpmill.dataset.report.page import write_report

    with progress_bar("rows", total_is_bound=True) as update:
        write_report(
            o.existing_database(db),
            out,
            job=job,
            limit=limit,
            overwrite=overwrite,
            captured_inputs=captured_inputs,
            on_progress=update,
        )
    print(f"wrote {out}")
