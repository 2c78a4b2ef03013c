"""The verdicts of a database's `cpu` rows, and the cause of each wrong gradient.

That a gradient is wrong is confirmed without the reference: by differences of Warp's own compiled forward pass.
A cause is confirmed by taking it away and seeing the check pass. Failing that, the code's known traps are named.
"""

import re
from collections import Counter
from dataclasses import replace

import numpy as np

from benchmarks.common import options, print_table, temporary_folder
from warpmill.checking.marshal import Marshal
from warpmill.checking.oracle import oracle_for
from warpmill.compiler.child.codegen import generate
from warpmill.compiler.child.launchers import bundle, loaded
from warpmill.compiler.child.server import start_warp
from warpmill.compiler.child.toolchain import Toolchain
from warpmill.compiler.protocol import Build, Fault
from warpmill.models.rows import RowFilter, reading
from warpmill.models.schema import open_database
from warpmill.records.targets import CPU, NATIVE
from warpmill.reference.compare import backward_mismatch
from warpmill.reference.language.module import Module

COPYING_COMPONENTS = "import warp as wp\nwp.config.enable_vector_component_overwrites = True\n"
TRAPS = {
    "a loop that is not unrolled": r"start_(for|while)_\d+",
    "a builtin with no true adjoint": r"wp::(frac|mod|atomic_(m..|exch|cas)|tile_(m..|reduce|scan\w+|full|diag_add))\b",
    "a local array": r"fixedarray_t",
    "a component or field set in place": r"wp::((assign|add|sub)_inplace|transform_set_\w+|store)\(",
}


class Compiled:
    def __init__(self, toolchain, source):
        self.generated = generate(source, CPU, 0, toolchain.folder)
        if not isinstance(self.generated, Fault):
            self._binary = toolchain.compile(bundle([self.generated.ir], NATIVE), Build(backend=NATIVE))

    def run(self, module, case, backward=True):
        """The arrays after the forward pass, or with `backward` the gradients."""
        marshal = Marshal(module, case)
        with loaded(self._binary, NATIVE) as run:
            result = run(0, self.generated, marshal.launch(False, backward))
        return marshal.grads(result) if backward else marshal.arrays(result)


def own_slopes(compiled, module, case, mismatch):
    """Of Warp's forward pass, for several steps: float32 is coarse, and a long step may cross a branch."""
    start = case.args[mismatch.array]
    for share in (1e-2, 1e-3, 1e-4):
        sides = []
        for sign in (1, -1):
            moved = start.copy()
            moved[mismatch.index] += sign * share * (abs(start[mismatch.index]) or 1.0)
            arrays = compiled.run(module, replace(case, args=case.args | {mismatch.array: moved}), backward=False)
            sides.append((float(moved[mismatch.index]), arrays))
        (high, above), (low, below) = sides
        changes = {p: np.nan_to_num(above[p].astype(float) - below[p]) * w for p, w in case.output_grads.items()}
        if high != low:
            yield sum(change.sum() for change in changes.values()) / (high - low)


def is_confirmed(compiled, module, case, mismatch):
    got, expected = float(mismatch.got), float(mismatch.expected)
    slopes = own_slopes(compiled, module, case, mismatch)
    return not np.isfinite(got) or any(abs(slope - expected) < 0.25 * abs(got - expected) for slope in slopes)


def cause_of(toolchain, compiled, source, module, case, mismatch):
    restored = replace(case, reset=case.overwritten)
    if case.overwritten and not backward_mismatch(case, compiled.run(module, restored)):
        return "confirmed: it overwrites what it read"
    if re.search(r"_inplace\(", compiled.generated.ir.text):
        copying = Compiled(toolchain, COPYING_COMPONENTS + source)
        if not isinstance(copying.generated, Fault) and not backward_mismatch(case, copying.run(module, restored)):
            return "confirmed: a component is set in place"
    if not np.isfinite(float(mismatch.got)):
        return "the adjoint is not finite, as after the square root of zero"
    traps = [trap for trap, pattern in TRAPS.items() if re.search(pattern, compiled.generated.ir.text)]
    traps += ["a custom gradient"] * module.has_custom_gradients + ["an overwritten input"] * bool(case.overwritten)
    return f"has {traps[0]}" if traps else "unknown"


def trace(toolchain, row):
    source = row["python_source"]
    if row["forward_check"] == "mismatch":
        return "a wrong result", False
    module, case, compiled = Module(source), oracle_for(source, row["test_case"]).case, Compiled(toolchain, source)
    mismatch = backward_mismatch(case, compiled.run(module, case))
    confirmed = is_confirmed(compiled, module, case, mismatch)
    return cause_of(toolchain, compiled, source, module, case, mismatch), confirmed


def main():
    given = options(__doc__, db="warpmill.db")
    with reading(open_database(given.db, create=False)) as reader:
        rows = list(reader.rows([CPU], RowFilter(include_mismatches=True)))
    ran = [row for row in rows if row["forward_check"] != "not_run"]
    figures = [
        ("stored", len(rows)),
        ("run forward", f"{len(ran)} ({len(ran) / len(rows):.1%})"),
        ("of those, with every statement reached", sum(row["coverage"] == 1 for row in ran)),
        *((f"backward {word}", sum(row["backward_check"] == word for row in ran)) for word in ("passed", "mismatch")),
        ("forward mismatch", sum(row["forward_check"] == "mismatch" for row in ran)),
    ]
    print_table(("kernels", "count"), figures)
    found, confirmed = Counter(), Counter()
    with temporary_folder() as folder, np.errstate(all="ignore"):
        start_warp(folder)
        for row in (row for row in rows if row["outcome"] == "mismatched"):
            cause, is_wrong = trace(Toolchain(folder=folder, header_dir=folder), row)
            found[cause] += 1
            confirmed[cause] += is_wrong
            print(row["id"][:8], row["kernel_name"], cause, "" if is_wrong else "NOT CONFIRMED", sep="; ", flush=True)
    print_table(
        ("cause", "kernels", "wrong by Warp's own differences"), [(c, n, confirmed[c]) for c, n in found.most_common()]
    )


if __name__ == "__main__":
    main()
