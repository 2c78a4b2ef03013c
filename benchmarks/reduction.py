"""Measure how far the wrong gradients of tests/cases/adjoints.py reduce, each buried in 40 lines of other code.

The other code (the host) is a generated kernel that passes both checks. The fault's statements are scattered among the
host's. The fault's inputs depend on the host's first float and its result on the last three, so that slicing alone
cannot separate the two. Blank lines are not counted. A result counts only if it still has the faulty line.
"""

import ast
import random
import re
import time
from itertools import count

from benchmarks.common import options, print_table
from tests.support.kernels import case_sources, checked, generated, verdict
from warpmill.compiler.process import CompilerProcess
from warpmill.derive.analysis.function import kernel_of
from warpmill.derive.analysis.types import FLOAT
from warpmill.derive.reducer.mismatch import reduce_mismatch
from warpmill.derive.reducer.search import line_count
from warpmill.derive.syntax.program import parse
from warpmill.records.results import CheckRequest
from warpmill.records.targets import target_named
from warpmill.system.settings import Settings

OTHER_LINES, GOAL = 40, 10
CAUSES = {
    "wrong_in_place": r"x_own\[\w+\] = .*x_own\[",
    "wrong_dynamic_product": r"power_own = power_own \*",
    "wrong_sum_then_square": r"total_own \* total_own",
    "wrong_component_overwrite": r"v_own\[0\] = ",
    "wrong_component_changed_after_use": r"v_own\[0\] \+= ",
    "wrong_frac": r"wp\.frac",
    "wrong_remainder_by_variable": "%",
    "wrong_tied_atomic_max": r"wp\.atomic_max\(peak_own",
}


def _expression(text):
    return ast.parse(text, mode="eval").body


class _Tying(ast.NodeTransformer):
    """Renames the fault's variables to avoid the host's, and adds the host's floats to what it reads and stores."""

    def __init__(self, fault, thread, floats):
        own = kernel_of(parse(fault))
        self.names = {name: f"{name}_own" for name in own.locals} | {"i": thread}
        self.reads = {f"{name}[i]" for name, type_ in own.types.variables.items() if getattr(type_, "cell", 0) == FLOAT}
        self.first, self.last = f"wp.sin({floats[0]})", f"wp.sin({' + '.join(floats[-3:])})"

    def visit_Name(self, node):
        return ast.Name(self.names.get(node.id, node.id), node.ctx)

    def visit_arg(self, node):
        return ast.arg(self.names[node.arg], node.annotation)

    def visit_Subscript(self, node):
        is_read = isinstance(node.ctx, ast.Load) and ast.unparse(node) in self.reads
        self.generic_visit(node)
        return ast.BinOp(node, ast.Add(), _expression(self.first)) if is_read else node

    def visit_Assign(self, node):
        is_stored = ast.unparse(node.targets[0]) in self.reads
        self.generic_visit(node)
        node.value = ast.BinOp(node.value, ast.Add(), _expression(self.last)) if is_stored else node.value
        return node


def buried(fault, host, rng):
    """Bury the fault in the host. Return None if the host is short, or lacks a single index or enough floats."""
    module, types = ast.parse(host), kernel_of(parse(host)).types.variables
    kernel, body = module.body[-1], module.body[-1].body
    set_at = {}
    for position, statement in enumerate(body):
        if isinstance(statement, ast.Assign) and types.get(name := ast.unparse(statement.targets[0])) == FLOAT:
            set_at.setdefault(name, position)
    thread, _, value = ast.unparse(body[0]).partition(" = ")
    is_long = line_count(ast.unparse(body)) >= OTHER_LINES
    if not (is_long and thread.isidentifier() and value == "wp.tid()" and len(set_at) >= 4) or "wp.tile" in host:
        return None
    own = _Tying(fault, thread, list(set_at)).visit(ast.parse(fault).body[-1])
    statements = [each for each in own.body if "wp.tid()" not in ast.unparse(each)]
    places = sorted(rng.randint(min(set_at.values()) + 1, len(body)) for _ in statements)
    places[-1] = max(places[-1], max(set_at.values()) + 1)
    for place, statement in reversed(list(zip(places, statements, strict=True))):
        body.insert(place, statement)
    kernel.args.args += own.args.args
    return ast.unparse(module) + "\n"


def burials(compiler, seed):
    """Bury each fault in the next host that passes alone and has a wrong gradient with the fault in it."""
    hosts, rng = (generated(1, each, "large")[0].source for each in count(seed)), random.Random(seed)
    for name, fault in case_sources("adjoints.py").items():
        for host in hosts if name.startswith("wrong_") else ():
            source = buried(fault, host, rng)
            found = source and [verdict(each) for each in checked(compiler, [host, source])]
            if found == [("passed", "passed"), ("passed", "mismatch")]:
                yield name, source
                break


def main():
    given, table = options(__doc__, seed=0), []
    with CompilerProcess(Settings()) as compiler:
        for name, source in burials(compiler, given.seed):
            start = time.monotonic()
            reduced = reduce_mismatch(source, CheckRequest(target=target_named("cpu")), compiler)
            seconds = round(time.monotonic() - start)
            is_same = re.search(CAUSES[name], reduced.source) is not None
            table.append((name, line_count(source), line_count(reduced.source), is_same, reduced.checked, seconds))
            print(f"# {name}: {reduced.check.detail}\n{reduced.source}", flush=True)
    print_table(("fault", "lines", "reduced to", "same fault", "checks", "seconds"), table)
    met = sum(is_same and lines <= GOAL for _, _, lines, is_same, *_ in table)
    print(f"{met} of {len(table)} are the same fault in at most {GOAL} lines")


if __name__ == "__main__":
    main()
