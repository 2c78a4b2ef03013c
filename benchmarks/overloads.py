"""Compare every overload of the reference's pure builtins with Warp, in every type and shape, on several seeds."""

import argparse
import ctypes
import sys
import tempfile
from pathlib import Path

from tests.reference.differential import THREADS, claimed_builtins, compare, warp_overloads
from tests.standalone.compilers import library_of
from warpmill.compiler.process import CompilerProcess
from warpmill.records.targets import CPU
from warpmill.reference.language.module import Module
from warpmill.standalone.signature import read_signature
from warpmill.standalone.translate import translate
from warpmill.system.settings import Settings


def as_standalone_code(compiler, source, args):
    """Translate a kernel, build it with g++, and run it. Return its arrays."""
    code = translate(Module(source), CPU, backward=False).code
    names = [param.name for param in read_signature(code.forward, "probe", code.text).parameters]
    with tempfile.TemporaryDirectory() as folder:
        # Some integers overflow, as they do in Warp.
        kernel = library_of(code.text, Path(folder) / "probe.so", "-fwrapv").probe
        kernel(*(ctypes.c_void_p(args[name].ctypes.data) if name in args else THREADS for name in names))
    return args


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="builtins to compare; all by default")
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--standalone", action="store_true", help="compare standalone code instead of Warp")
    options = parser.parse_args()
    table = warp_overloads(options.names or claimed_builtins())
    # The last form has keywords, which the translator must know too.
    form, launched = (-1, as_standalone_code) if options.standalone else (0, None)
    probes = [forms[form] for overloads in table.values() for instances in overloads for forms in instances]
    with CompilerProcess(Settings()) as compiler:
        results = [result for seed in range(options.seeds) for result in compare(compiler, probes, seed, launched)]
    problems = (f"{r.probe}: {r.difference or r.declined}" for r in results if r.difference or r.declined)
    for line in dict.fromkeys(problems):
        print(line)
    differing = sum(bool(result.difference) for result in results)
    print(f"{len(probes)} instances, {sum(r.compared for r in results)} calls compared, {differing} differences")
    return bool(differing)


if __name__ == "__main__":
    sys.exit(main())
