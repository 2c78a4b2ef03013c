"""How varied the default mix is, how fast it is generated, and how much of each kernel its test inputs reach.

--uses names a JSON file whose `builtin_uses` counts the real kernels that call each builtin.
--tokenizer also measures the forward IR of small kernels.
"""

import json
import statistics
import time
from pathlib import Path

from benchmarks.common import options, print_table
from tests.support.kernels import checked, generated
from warpmill.compiler.process import CompilerProcess
from warpmill.dataset.tokens import token_counter
from warpmill.reference.inputs.case_builder import build_case
from warpmill.reference.language.module import Module
from warpmill.reference.machine.types import UnsupportedError
from warpmill.settings import Settings


def covers_every_statement(kernel):
    try:
        return build_case(Module(kernel.source), kernel.source).coverage == 1
    except UnsupportedError:
        return False


def small_ir_tokens(tokenizer):
    count_tokens = token_counter(tokenizer)
    with CompilerProcess(Settings()) as compiler:
        for target in ("cpu", "cuda"):
            samples = checked(compiler, generated(500, size="small"), target, "none")
            lengths = [count_tokens(sample.ir_forward) for sample in samples]
            yield (
                f"tokens of small forward IR, {target}",
                f"median {statistics.median(lengths):.0f}, most {max(lengths)}",
            )


def main():
    given = options(
        __doc__, count=10_000, covered=2_000, uses=str(Path(__file__).with_name("builtin_uses.json")), tokenizer=None
    )
    start = time.process_time()
    kernels = generated(given.count)
    seconds = time.process_time() - start
    uses = json.loads(Path(given.uses).read_text())["builtin_uses"]
    features = {feature for kernel in kernels for feature in kernel.features}
    share = sum(count for name, count in uses.items() if name in features) / sum(uses.values())
    rows = [
        ("distinct shapes", f"{len({kernel.structure_hash for kernel in kernels}) / len(kernels):.2%}"),
        ("share of real kernels' builtin uses", f"{share:.1%}"),
        ("generation, with hash and features", f"{1000 * seconds / len(kernels):.1f} ms a kernel"),
        (
            "inputs reach every statement",
            f"{statistics.fmean(map(covers_every_statement, kernels[: given.covered])):.1%}",
        ),
        *(small_ir_tokens(given.tokenizer) if given.tokenizer else ()),
    ]
    print_table(("figure", "measured"), rows)


if __name__ == "__main__":
    main()
