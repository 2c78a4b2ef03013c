"""For `benchmarks.speed` on a machine without a GPU: the GPU path but for the context, the launches and the database.

Takes the first seed and a count.
"""

import sys

from tests.support.kernels import generated
from warpmill.checking.oracle import oracle_for
from warpmill.compiler.isolation import answer_each
from warpmill.compiler.process import CompilerProcess
from warpmill.compiler.protocol import Build, Compile, Generate
from warpmill.models.sources import Generated
from warpmill.records.targets import CUDA, GPU
from warpmill.system.settings import Settings


def prepare(compiler, sources):
    made = answer_each(compiler, Generate(target=CUDA), sources)
    for source, kernel in zip(sources, made, strict=True):
        oracle_for(source).launches(True, backward=kernel.ir.backward is not None)
    _, fault = compiler.ask(Compile(build=Build(backend=GPU)), [made])
    assert fault is None, fault
    with CompilerProcess(Settings()) as launcher:
        assert launcher.platform


if __name__ == "__main__":
    first, count = map(int, sys.argv[1:])
    sources, chunk = [kernel.source for kernel in generated(count, first, "medium")], Generated.chunk_sizes[1]
    with CompilerProcess(Settings()) as compiler:
        for start in range(0, count, chunk):
            prepare(compiler, sources[start : start + chunk])
