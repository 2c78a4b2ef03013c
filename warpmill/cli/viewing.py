"""Commands that show kernels and what went wrong with them."""

import sys
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Option

from warpmill.cli import options as o
from warpmill.errors import UsageError, WarpmillError
from warpmill.records.spec import GENERATOR_VERSION
from warpmill.records.targets import Target, target_named

if TYPE_CHECKING:
    from warpmill.models.rows import Row
    from warpmill.records.spec import KernelSpec


def failures(
    job: o.AnyJob = None,
    not_run: Annotated[
        bool, Option("--not-run", help="Also list the checks not run and the standalone code not made, and why.")
    ] = False,
    db: o.Db = None,
    broker: o.UnusedBroker = None,
) -> None:
    """List failures, mismatches and failed translations, grouped by cause."""
    from warpmill.models.problems import group_by_cause
    from warpmill.models.rows import reading

    with reading(o.existing_database(db)) as reader:
        reader.jobs(job)
        groups = group_by_cause(reader.problems(job, not_run))
        groups += group_by_cause(reader.standalone_problems(job, not_run))
    for group in groups:
        print(f"{group.count:,} x {group.stage}: {group.cause}")
        for example in group.examples:
            print(f"    {example}")
    if not groups:
        print("no failures")


def show(
    kernel_id: Annotated[str | None, typer.Argument(metavar="[ID]", help="A stored kernel's id, or its start.")] = None,
    type_: Annotated[str | None, Option("--type", metavar="T", help="Generate a kernel of this type instead.")] = None,
    seed: Annotated[int | None, Option(metavar="S", help="With --type: the seed. [default: 0]")] = None,
    size: Annotated[str, Option(metavar="S", help="With --type: small, medium, large, huge or mixed.")] = "mixed",
    generator_version: o.GeneratorVersion = GENERATOR_VERSION,
    targets: o.Targets = "cpu,cuda",
    repro: Annotated[
        bool, Option("--repro", help="Print a script that repeats the check with Warp and NumPy.")
    ] = False,
    reduce: Annotated[
        bool, Option("--reduce", help="With --repro: first shrink the kernel to the lines that cause its mismatch.")
    ] = False,
    no_sandbox: o.NoSandbox = False,
    db: o.Db = None,
    broker: o.UnusedBroker = None,
) -> None:
    """Show a kernel's source and IR."""
    from warpmill.models.rows import reading
    from warpmill.records.spec import KernelSpec

    wanted = o.targets_from(targets)
    if (kernel_id is None) == (type_ is None) or (kernel_id is not None and seed is not None):
        raise UsageError("give either a kernel's id, or --type and --seed")
    if reduce and not repro:
        raise UsageError("--reduce shrinks the kernel in a repro script, so give --repro too")
    if kernel_id is None:
        source, rows, problems = _made_now(KernelSpec(str(type_), seed or 0, size, generator_version), wanted, repro)
    else:
        with reading(o.existing_database(db)) as reader:
            kernel, rows, failed = reader.kernel(kernel_id)
        source, rows = kernel["python_source"], [row for row in rows if row["target"] in map(str, wanted)]
        problems = [f"{fault.target} failed at {fault.stage}: {fault.message}" for fault in failed]
    if reduce:
        from warpmill.cli.progress import note
        from warpmill.derive.reducer.mismatch import reduce_rows
        from warpmill.records.states import OriginKind

        sandboxed = kernel_id is not None and kernel["origin_kind"] != OriginKind.GENERATED and not no_sandbox
        source, rows = reduce_rows(source, rows, o.settings_from(None), sandboxed, note)
    if repro:
        from warpmill.dataset.repro import repro_script

        print(repro_script(source, rows), end="")
        return
    _print_code(source, "python")
    for row in rows:
        checks = [f"forward {row['forward_check']}, backward {row['backward_check']}"] if kernel_id else []
        place = row.get("checked_on") and f"on {row['checked_on']}"
        warp = f"Warp {row['warp_version']}" if kernel_id else None
        built = row["compiler"] and f"built by {row['compiler']}"
        notes = [row["target"], *checks, place, built, warp, row["detail"]]
        code = "\n".join(filter(None, (row["ir_prelude"], row["ir_forward"], row["ir_backward"])))
        _print_code(f"\n// {'; '.join(filter(None, notes))}\n{code}", target_named(row["target"]).language)
    for problem in problems:
        print(f"\n{problem}")


def _made_now(spec: "KernelSpec", targets: tuple[Target, ...], check: bool) -> "tuple[str, list[Row], list[str]]":
    from warpmill.checking.checker import check_kernels
    from warpmill.compiler.process import CompilerProcess
    from warpmill.generate.generator import KernelGenerator
    from warpmill.records.results import CheckRequest
    from warpmill.records.states import CheckLevel

    kernel, level = KernelGenerator().generate(spec), CheckLevel.RUN if check else CheckLevel.NONE
    rows, problems = [], []
    with CompilerProcess(o.settings_from(None)) as compiler:
        for target in targets:
            results = check_kernels([kernel], CheckRequest(target=target, level=level), compiler)
            made = zip(results.artifacts, results.checks, strict=True)
            rows += [{**vars(artifact), **vars(found), "target": target.name} for artifact, found in made]
            problems += [f"{target} failed at {fault.stage}: {fault.message}" for fault in results.failures]
    if not rows:
        raise WarpmillError(problems[0])
    return kernel.source, rows, problems


def _print_code(code: str, language: str) -> None:
    if sys.stdout.isatty():
        from pygments import highlight
        from pygments.formatters import TerminalFormatter
        from pygments.lexers import get_lexer_by_name

        code = highlight(code, get_lexer_by_name(language, stripnl=False), TerminalFormatter(bg="dark"))
    print(code, end="")
