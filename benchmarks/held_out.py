"""How many of the helpers in `test` also occur in `train`, with and without a held-out domain. Nothing is compiled.

A helper is a `@wp.func`. Two count as the same if they are equal once their names and literals are erased, as in a
kernel's shape. --domains has the hold-outs to try, with semicolons between them and commas inside one.
"""

import ast

from benchmarks.common import options, print_table
from warpmill import KernelGenerator
from warpmill.dataset.splits import held_out_name, split_of_shape
from warpmill.records.fingerprint import describe, is_kernel
from warpmill.records.spec import specs_for


def helpers_of(kernel):
    functions = (node for node in ast.parse(kernel.source).body if isinstance(node, ast.FunctionDef))
    for helper in (node for node in functions if not is_kernel(node)):
        helper.decorator_list = [ast.Name("kernel")]
        yield describe(ast.unparse(helper)).structure_hash


def share(used, known):
    return f"{sum(helper in known for helper in used) / len(used):.0%} of {len(used):,}" if used else "none"


def main():
    families = "rigid bodies,joints,contacts;1D fields,2D fields,3D fields,static code"
    given = options(__doc__, count=5000, domains=f"rigid bodies;contacts;finite elements;images;{families}")
    kernels = [KernelGenerator().generate(spec) for spec in specs_for(range(given.count))]
    helpers = {kernel.id: list(helpers_of(kernel)) for kernel in kernels}
    rows = []
    for names in ("", *given.domains.split(";")):
        domains = set(map(held_out_name, names.split(",")))
        shapes = {kernel.structure_hash for kernel in kernels if kernel.domain in domains}
        used = {split: [] for split in ("train", "validation", "test", "held out")}
        for kernel in kernels:
            split = "held out" if kernel.structure_hash in shapes else split_of_shape(kernel.structure_hash)
            used[split] += helpers[kernel.id]
        known = set(used["train"])
        rows.append((names or "nothing", share(used["test"] + used["held out"], known), share(used["held out"], known)))
    print_table(("held out", "helpers of `test` that are in `train`", "of the held-out kernels alone"), rows)


if __name__ == "__main__":
    main()
