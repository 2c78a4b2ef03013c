"""How many rows get standalone code, how long it is, and how many seeded faults in it are caught.

Without --db it generates --count kernels of the default mix. With it, it reads the rows of that database, such as one
that benchmarks.real has kept. --faults is the number of rows that get a fault of each kind.
"""

import re
from collections import Counter
from statistics import median

from benchmarks.common import options, print_table, temporary_folder
from tests.support.commands import warpmill
from tests.support.standalone_mutants import KINDS, mutants
from warpmill.checking.oracle import oracle_for
from warpmill.compiler.process import CompilerProcess
from warpmill.dataset.budget import token_counter
from warpmill.models.rows import RowFilter, reading
from warpmill.models.schema import open_database
from warpmill.prompts import forward_prelude
from warpmill.records.standalone import StandaloneCode
from warpmill.records.targets import target_named
from warpmill.system.settings import Settings

PARTS = ("standalone_prelude", "standalone_forward", "standalone_backward")
DIALECT = re.compile(r"wp::|\bvar_\d+|\bgoto\b")


def share(part, whole):
    return f"{len(part):,} of {len(whole):,} ({len(part) / max(1, len(whole)):.1%})"


def figures(rows, tokens):
    passed = [row for row in rows if row["forward_check"] == "passed"]
    with_code = [row for row in rows if row["standalone_forward"]]
    right, wrong = ([row for row in with_code if row["backward_check"] == word] for word in ("passed", "mismatch"))
    with_gradient = [row for row in with_code if row["standalone_backward"]]
    without_tiles = [row for row in right if "wp::tile_" not in row["ir_forward"]]
    yield "rows with standalone code", share(with_code, rows)
    yield "of the rows that pass forward", share(with_code, passed)
    for words, among in (("passed", right), ("passed, without tile kernels", without_tiles), ("is wrong", wrong)):
        yield f"with a gradient, where Warp's {words}", share([row for row in among if row[PARTS[2]]], among)
    for among, ours, theirs in (
        (with_code, "standalone_forward", "python_source"),
        (with_code, "standalone_forward", "ir_forward"),
        (with_gradient, "standalone_backward", "ir_backward"),
    ):
        lengths = [(tokens(row[ours]), tokens(row[theirs])) for row in among]
        a, b = (median(column) for column in zip(*lengths, strict=True))
        yield f"median tokens, `{ours}` and `{theirs}`", f"{a:,.0f} and {b:,.0f}: {a / b:.2f}"
    # Our backward text holds its helpers, where Warp's are in `ir_prelude`.
    whole = median(
        tokens(row["ir_backward"]) + tokens(row["ir_prelude"]) - tokens(forward_prelude(row["ir_prelude"], ""))
        for row in with_gradient
    )
    yield "median tokens, `ir_backward` with its helpers' adjoints", f"{whole:,.0f}: {a / whole:.2f}"
    yield "median tokens, `standalone_prelude`", f"{median(tokens(row[PARTS[0]]) for row in with_code):,.0f}"
    yield "with `__shared__`", sum("__shared__" in row["standalone_forward"] for row in with_code)
    yield "with `wp::`, `var_12` or `goto`", sum(any(DIALECT.search(row[p] or "") for p in PARTS) for row in with_code)


def seed_faults(rows, target):
    texts = [
        (row["python_source"], StandaloneCode(prelude=row[PARTS[0]], forward=row[PARTS[1]], backward=row[PARTS[2]]))
        for row in rows
    ]
    with CompilerProcess(Settings(kernel_timeout=10)) as compiler:
        found = list(mutants(compiler, target, [(source, oracle_for(source).stored, code) for source, code in texts]))
    groups = {kind: [mutant for mutant in found if mutant.kind == kind] for kind in KINDS} | {"all": found}
    print_table(("fault", "caught"), [(kind, share([m for m in own if m.caught], own)) for kind, own in groups.items()])
    print("\n".join(f"survived, {mutant.kind}: {mutant.line}" for mutant in found if not mutant.caught))


def main():
    given = options(__doc__, count=1000, target="cuda", db=None, faults=0, tokenizer="HuggingFaceTB/SmolLM2-135M")
    target = target_named(given.target)
    with temporary_folder() as folder:
        if not given.db:
            warpmill("run", "--count", given.count, "--target", target.name, cwd=folder, timeout=None)
        with reading(open_database(given.db or str(folder / "warpmill.db"))) as reader:
            rows = list(reader.rows([target], RowFilter(include_mismatches=True)))
            failed, missing = (list(reader.standalone_problems(not_run=not_run)) for not_run in (False, True))
    print_table(
        (target.name, ""), [*figures(rows, token_counter(given.tokenizer)), ("failed translations", len(failed))]
    )
    print_table(
        ("why a text is missing", "rows"), Counter(problem.message[:100] for problem in missing).most_common(15)
    )
    if given.faults:
        seed_faults([row for row in rows if row["standalone_forward"]][: given.faults], target)


if __name__ == "__main__":
    main()
