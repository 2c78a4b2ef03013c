"""The verdicts of a database's `cpu` rows, and the cause of each mismatch.

That a gradient is wrong is confirmed without the reference: by differences of Warp's own compiled forward pass, which
at an edge must agree from both sides. A result that is wrong for strided arrays is confirmed by Warp's own result for
contiguous ones. A cause is confirmed by taking it away and seeing the check pass. Failing that, the code's known traps
are named.
"""

import math
import re
from collections import Counter
from dataclasses import replace

import numpy as np

from benchmarks.common import options, print_table, temporary_folder
from warpmill.checking.marshal import Marshal
from warpmill.compiler.child.codegen import generate
from warpmill.compiler.child.launchers import bundle, loaded
from warpmill.compiler.child.server import start_warp
from warpmill.compiler.child.toolchain import Toolchain
from warpmill.compiler.protocol import Build, Fault
from warpmill.models.rows import RowFilter, reading
from warpmill.models.schema import open_database
from warpmill.records.targets import CPU, NATIVE
from warpmill.reference.case import from_json
from warpmill.reference.compare import backward_mismatch, forward_mismatch
from warpmill.reference.language.module import Module

COPYING_COMPONENTS = "import warp as wp\nwp.config.enable_vector_component_overwrites = True\n"
TRAPS = {
    "a loop that is not unrolled": r"start_(for|while)_\d+",
    "a builtin with no true adjoint": r"wp::(frac|mod|atomic_(m..|exch|cas)|tile_(m..|reduce|scan\w+|full|diag_add))\b",
    "a local array": r"fixedarray_t",
    "a component or field set in place": r"wp::((assign|add|sub)_inplace|transform_set_\w+|store)\(",
}
# The steps, as shares of the input: float32 is coarse, and a long step may cross a branch.
STEPS = (1e-1, 1e-2, 1e-3, 1e-4, 1e-5)


class Compiled:
    def __init__(self, toolchain, source):
        self.generated = generate(source, CPU, 0, toolchain.folder)
        if not isinstance(self.generated, Fault):
            self._binary = toolchain.compile(bundle([self.generated.ir], NATIVE), Build(backend=NATIVE))

    def run(self, module, case, backward=True):
        """The arrays after the forward pass, or with `backward` the gradients."""
        marshal = Marshal(module, case)
        with loaded(self._binary, NATIVE, math.inf) as run:
            result = run(0, self.generated, marshal.launch(False, backward))
        return marshal.grads(result) if backward else marshal.arrays(result)


def own_slopes(compiled, module, case, mismatch):
    """Yield the slopes of Warp's forward pass above and below the input, for each step."""
    start, unmoved = case.args[mismatch.array], compiled.run(module, case, backward=False)

    def slope(step):
        moved = start.copy()
        moved[mismatch.index] += step
        arrays = compiled.run(module, replace(case, args=case.args | {mismatch.array: moved}), backward=False)
        changes = (
            np.where(arrays[path] == unmoved[path], 0, arrays[path].astype(float) - unmoved[path]) * weights
            for path, weights in case.output_grads.items()
        )
        return sum(change.sum() for change in changes) / (float(moved[mismatch.index]) - float(start[mismatch.index]))

    for share in STEPS:
        step = share * (abs(start[mismatch.index]) or 1.0)
        yield slope(step), slope(-step)


def is_confirmed(compiled, module, case, mismatch):
    got, expected = float(mismatch.got), float(mismatch.expected)
    allowed = 0.25 * (abs(got - expected) if np.isfinite(got) else abs(expected) + 0.1)
    for above, below in own_slopes(compiled, module, case, mismatch):
        slopes = (above, below) if case.edges else ((above + below) / 2,)
        if all(abs(slope - expected) < allowed for slope in slopes):
            return True
    return False


def cause_of(toolchain, compiled, source, module, case, mismatch):
    restored = replace(case, reset=case.overwritten)
    if case.overwritten and not backward_mismatch(case, compiled.run(module, restored)):
        return "confirmed: it overwrites what it read"
    if re.search(r"_inplace\(", compiled.generated.ir.text):
        copying = Compiled(toolchain, COPYING_COMPONENTS + source)
        if not isinstance(copying.generated, Fault) and not backward_mismatch(case, copying.run(module, restored)):
            return "confirmed: a component is set in place"
    if not np.isfinite(float(mismatch.got)):
        return "the adjoint is not finite, as after the square root of zero or an overflow"
    if case.kind == "gradients in use" and not float(mismatch.expected):
        return "the gradient of an overwritten cell is not cleared"
    traps = [trap for trap, pattern in TRAPS.items() if re.search(pattern, compiled.generated.ir.text)]
    traps += ["a custom gradient"] * module.has_custom_gradients + ["an overwritten input"] * bool(case.overwritten)
    if traps:
        return f"has {traps[0]}"
    return "a branch or a builtin is constant at the edge, though the result is smooth" if case.edges else "unknown"


def trace(toolchain, row):
    """Return the kind of launch that showed a row's mismatch, its cause, and whether Warp's own runs confirm it."""
    source = row["python_source"]
    module, compiled = Module(source), Compiled(toolchain, source)
    case = from_json(module, row["test_case"])
    kind = case.kind or "ordinary"
    if " pass fails: " in row["detail"]:
        return kind, "it crashes, or writes outside its arrays", True
    if row["forward_check"] == "mismatch":
        contiguous = replace(case, strides={})
        arrays = compiled.run(module, contiguous, backward=False)
        is_by_strides = bool(case.strides) and not forward_mismatch(contiguous, arrays)
        return kind, "a wrong result for strided arrays" if is_by_strides else "a wrong result", is_by_strides
    mismatch = backward_mismatch(case, compiled.run(module, case))
    confirmed = is_confirmed(compiled, module, case, mismatch)
    return kind, cause_of(toolchain, compiled, source, module, case, mismatch), confirmed


def main():
    given = options(__doc__, db="warpmill.db")
    with reading(open_database(given.db, create=False)) as reader:
        rows = list(reader.rows([CPU], RowFilter(include_mismatches=True)))
    ran = [row for row in rows if row["forward_check"] != "not_run"]
    figures = [
        ("stored", len(rows)),
        ("run forward", f"{len(ran)} ({len(ran) / len(rows):.1%})"),
        ("of those, with full coverage", sum(row["coverage"] == 1 for row in ran)),
        *((f"backward {word}", sum(row["backward_check"] == word for row in ran)) for word in ("passed", "mismatch")),
        ("forward mismatch", sum(row["forward_check"] == "mismatch" for row in ran)),
    ]
    print_table(("kernels", "count"), figures)
    found, confirmed = Counter(), Counter()
    with temporary_folder() as folder, np.errstate(all="ignore"):
        start_warp(folder)
        for row in (row for row in rows if row["outcome"] == "mismatched"):
            kind, cause, is_wrong = trace(Toolchain(folder=folder, header_dir=folder), row)
            found[kind, cause] += 1
            confirmed[kind, cause] += is_wrong
            said = "" if is_wrong else f"NOT CONFIRMED: {row['detail']}"
            print(row["id"][:8], row["kernel_name"], kind, cause, said, sep="; ", flush=True)
    table = [(*key, count, confirmed[key]) for key, count in sorted(found.items())]
    print_table(("launch", "cause", "kernels", "wrong by Warp's own runs"), table)


if __name__ == "__main__":
    main()
