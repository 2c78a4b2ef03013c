"""How varied the default mix is beside real kernels, and how fast it is generated.

The packages of --real must be installed. With --db the database is kept, and what it holds is not made again.
benchmarks.outcomes says how the same kernels are judged. --tokenizer also measures the forward IR of small kernels.
"""

import ast
import json
import statistics
import time
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from benchmarks.common import options, print_table, temporary_folder
from benchmarks.forms import forms_of
from tests.support.commands import warpmill
from tests.support.kernels import generated
from warpmill.dataset.budget import token_counter
from warpmill.models.rows import RowFilter, reading
from warpmill.models.schema import open_database
from warpmill.records.targets import CPU

BUILTIN_USES = json.loads(Path(__file__).with_name("builtin_uses.json").read_text())["builtin_uses"]
WITHOUT_CHECKS = ("--target", "cpu", "--check", "none")


@dataclass(frozen=True, kw_only=True)
class Profile:
    forms: set
    traits: set
    shape: str
    lines: int
    argument_names: list


def profile_of(row):
    source = row["python_source"]
    *helpers, kernel = [node for node in ast.parse(source).body if isinstance(node, ast.FunctionDef)]
    has = {
        "comments": any(line.lstrip().startswith("#") or "  # " in line for line in source.splitlines()),
        "a docstring": any(map(ast.get_docstring, (*helpers, kernel))),
        "helpers": bool(helpers),
        "more than five helpers": len(helpers) > 5,
        "structs": "@wp.struct" in source,
    }
    return Profile(
        forms=forms_of(row),
        traits={*row["features"].split(), *filter(has.get, has)},
        shape=row["structure_hash"],
        lines=source.count("\n"),
        argument_names=[argument.arg for argument in kernel.args.args],
    )


def side_by_side(ours, real):
    def row(name, measure):
        return name, measure(ours), measure(real)

    yield row("kernels", len)
    yield row("forms", lambda side: len(set().union(*(each.forms for each in side))))
    for trait in ("comments", "a docstring", "helpers", "more than five helpers", "structs", "while", "static"):
        yield row(f"with {trait}", lambda side, t=trait: f"{statistics.fmean(t in each.traits for each in side):.1%}")
    yield row("lines at the 90th percentile", lambda side: sorted(each.lines for each in side)[9 * len(side) // 10])
    yield row("distinct argument names", lambda side: len({name for each in side for name in each.argument_names}))


def figures(ours, real, count):
    forms, traits = set().union(*(each.forms for each in ours)), set().union(*(each.traits for each in ours))
    yield "real kernels made only of our forms", f"{statistics.fmean(each.forms <= forms for each in real):.1%}"
    covered = sum(uses for name, uses in BUILTIN_USES.items() if name in traits)
    yield "share of real kernels' builtin uses", f"{covered / sum(BUILTIN_USES.values()):.1%}"
    yield "distinct shapes, of all seeds", f"{len({each.shape for each in ours}) / count:.2%}"
    start = time.process_time()
    generated(1000, size="medium")
    yield "generating a medium kernel, with hash and features", f"{time.process_time() - start:.1f} ms"


def main():
    given = options(__doc__, count=20_000, real="newton,mujoco_warp,warp.examples", db=None, tokenizer=None)
    count_tokens = given.tokenizer and token_counter(given.tokenizer)
    ours, real, tokens = [], [], []
    with temporary_folder() as folder:
        db = Path(given.db or folder / "variety.db").absolute()
        if not db.exists():
            warpmill("ingest", *given.real.split(","), *WITHOUT_CHECKS, "--db", db, timeout=None)
        print(warpmill("run", "--count", given.count, *WITHOUT_CHECKS, "--db", db, timeout=None).stdout)
        with reading(open_database(str(db))) as reader:
            for row in reader.rows([CPU], RowFilter()):
                (real if row["seed"] is None else ours).append(profile_of(row))
                if count_tokens and row["size"] == "small":
                    tokens.append(count_tokens(row["ir_forward"]))
    print_table(("", "generated", "real"), side_by_side(ours, real))
    print_table(("figure", "measured"), figures(ours, real, given.count))
    if tokens:
        print(f"tokens of small forward IR: median {statistics.median(tokens):.0f}, most {max(tokens)}\n")
    made = set().union(*(each.forms for each in ours))
    missing = Counter(form for each in real for form in each.forms - made)
    print_table(("commonest missing form", "real kernels"), [(form[:100], n) for form, n in missing.most_common(15)])


if __name__ == "__main__":
    main()
