"""Commands that show kernels and what went wrong with them."""

import sys
from contextlib import closing
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Option

from warpmill.cli import options as o
from warpmill.errors import UsageError, WarpmillError
from warpmill.records.spec import GENERATOR_VERSION
from warpmill.records.targets import Target, target_named

if TYPE_CHECKING:
    from warpmill.models.rows import Row
    from warpmill.records.results import StandaloneResult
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
        groups += group_by_cause(reader.ptx_problems(job))
    for group in groups:
        print(f"{group.count:,} x {group.stage}: {group.cause}")
        for example in group.examples:
            print(f"    {example}")
    if not groups:
        print("no failures")


def show(
    kernel_id: Annotated[str | None, typer.Argument(metavar="ID", help="A stored kernel's id, or its start.")] = None,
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
    standalone: Annotated[
        bool,
        Option(
            "--standalone", help="Print only the standalone code; with --repro, as a file with a main that tests it."
        ),
    ] = False,
    no_sandbox: o.NoSandbox = False,
    db: o.Db = None,
    broker: o.UnusedBroker = None,
) -> None:
    """Show a kernel's source, its IR and its standalone code."""
    from warpmill.models.rows import reading
    from warpmill.records.spec import KernelSpec

    wanted = o.targets_from(targets)
    if (kernel_id is None) == (type_ is None) or (kernel_id is not None and seed is not None):
        raise UsageError("give either a kernel's id, or --type and --seed")
    if reduce and not repro:
        raise UsageError("--reduce shrinks the kernel in a repro script, so give --repro too")
    if reduce and standalone:
        raise UsageError("--reduce shrinks a mismatch of Warp's code, so it does not go with --standalone")
    if kernel_id is None:
        source, rows, problems = _made_now(KernelSpec(str(type_), seed or 0, size, generator_version), wanted)
    else:
        with reading(o.existing_database(db)) as reader:
            kernel, rows, failed = reader.kernel(kernel_id)
        names = [target.name for target in wanted]
        source, rows = kernel["python_source"], [row for row in rows if row["target"] in names]
        problems = [f"{each.target} failed at {each.stage}: {each.message}" for each in failed if each.target in names]
    if reduce:
        from warpmill.cli.progress import note
        from warpmill.derive.reducer.mismatch import reduce_rows
        from warpmill.records.states import OriginKind

        sandboxed = kernel_id is not None and kernel["origin_kind"] != OriginKind.GENERATED and not no_sandbox
        source, rows = reduce_rows(source, rows, o.settings_from(None), sandboxed, note)
    if standalone:
        _show_standalone(source, rows, problems, repro)
    elif repro:
        from warpmill.dataset.repro import repro_script

        print(repro_script(source, rows), end="")
    else:
        _print_code(source, "python")
        for row in rows:
            _print_code(f"\n{_ir_text(row)}\n{_standalone_text(row)}", target_named(row["target"]).language)
        for problem in problems:
            print(f"\n{problem}")


def _ir_text(row: "Row") -> str:
    """Give the row's IR under a comment that says how it was checked."""
    checks = f"forward {row['forward_check']}, backward {row['backward_check']}"
    place = row.get("checked_on") and f"on {row['checked_on']}"
    built = row["compiler"] and f"built by {row['compiler']}"
    warp = row.get("warp_version") and f"Warp {row['warp_version']}"
    registers = row.get("registers") and f"{row['registers']} registers"
    notes = "; ".join(filter(None, (row["target"], checks, place, built, warp, registers, row["detail"])))
    return "\n".join(filter(None, (f"// {notes}", row["ir_prelude"], row["ir_forward"], row["ir_backward"])))


def _what_standalone_lacks(row: "Row") -> str | None:
    """Say why a row has no standalone code, or no gradient for it."""
    from warpmill.records.states import Verdict

    if row["standalone_detail"]:
        return " ".join(row["standalone_detail"].split())
    if row["standalone_forward"]:
        return None if row["standalone_backward"] else "it has no backward pass"
    if row["forward_check"] != Verdict.PASSED:
        return "only a row that has passed forward gets it"
    return "it has not been made yet; `warpmill recheck` makes it"


def _standalone_text(row: "Row") -> str:
    lack = _what_standalone_lacks(row)
    if not row["standalone_forward"]:
        return f"// {row['target']} has no standalone code: {lack}\n"
    notes = f"forward passed; {lack}" if lack else "forward and backward passed"
    parts = (row[f"standalone_{part}"] for part in ("prelude", "forward", "backward"))
    return "\n".join(filter(None, (f"// {row['target']}, standalone; {notes}", *parts)))


def _show_standalone(source: str, rows: "list[Row]", problems: list[str], repro: bool) -> None:
    if not any(row["standalone_forward"] for row in rows):
        reasons = [*map(_what_standalone_lacks, rows), *problems, "it has no row for that target"]
        raise WarpmillError(f"this kernel has no standalone code: {reasons[0]}")
    if repro:
        from warpmill.dataset.repro_cpp.writing import standalone_repro

        print(standalone_repro(source, rows), end="")
        return
    for position, row in enumerate(rows):
        _print_code("\n" * bool(position) + _standalone_text(row), target_named(row["target"]).language)


def _standalone_columns(results: "list[StandaloneResult]") -> "Row":
    """Give a kernel's one result, if it has any, the keys of a stored row."""
    code, detail = (results[0].code, results[0].detail) if results else (None, None)
    texts = {f"standalone_{part}": code and getattr(code, part) for part in ("prelude", "forward", "backward")}
    return texts | {"standalone_detail": detail}


def _made_now(spec: "KernelSpec", targets: tuple[Target, ...]) -> "tuple[str, list[Row], list[str]]":
    """Generate and check a kernel without storing it. Return its source, its rows and its failures."""
    from warpmill.checking.checker import check_kernels
    from warpmill.checking.oracles import Oracles
    from warpmill.checking.standalone.step import add_standalone
    from warpmill.compiler.process import CompilerProcess
    from warpmill.generate.generator import KernelGenerator
    from warpmill.records.results import CheckRequest

    kernel, settings = KernelGenerator().generate(spec), o.settings_from(None)
    rows, problems = [], []
    with CompilerProcess(settings) as compiler, closing(Oracles(settings.memory_limit_mb)) as oracles:
        for target in targets:
            request = CheckRequest(target=target)
            results = check_kernels([kernel], request, compiler)
            add_standalone([kernel], {}, request, compiler, oracles, results)
            more = _standalone_columns(results.standalone) | {"target": target.name}
            made = zip(results.artifacts, results.checks, strict=True)
            rows += [vars(artifact) | vars(found) | more for artifact, found in made]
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
