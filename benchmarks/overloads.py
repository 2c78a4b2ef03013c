"""Compare every overload of the reference's pure builtins with Warp, in every type and shape, on several seeds."""

import argparse
import sys

from tests.reference.differential import claimed_builtins, compare, warp_overloads
from warpmill.compiler.process import CompilerProcess
from warpmill.system.settings import Settings


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="builtins to compare; all by default")
    parser.add_argument("--seeds", type=int, default=1)
    options = parser.parse_args()
    table = warp_overloads(options.names or claimed_builtins())
    probes = [forms[0] for overloads in table.values() for instances in overloads for forms in instances]
    with CompilerProcess(Settings()) as compiler:
        results = [result for seed in range(options.seeds) for result in compare(compiler, probes, seed)]
    problems = (f"{r.probe}: {r.difference or r.declined}" for r in results if r.difference or r.declined)
    for line in dict.fromkeys(problems):
        print(line)
    differing = sum(bool(result.difference) for result in results)
    print(f"{len(probes)} instances, {sum(r.compared for r in results)} calls compared, {differing} differences")
    return bool(differing)


if __name__ == "__main__":
    sys.exit(main())
