"""Every overload of the reference's pure builtins against Warp, in every type and shape, on several seeds' values."""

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
        outcomes = [outcome for seed in range(options.seeds) for outcome in compare(compiler, probes, seed)]
    for line in dict.fromkeys(
        f"{o.probe}: {o.difference or o.declined}" for o in outcomes if o.difference or o.declined
    ):
        print(line)
    differing = sum(bool(outcome.difference) for outcome in outcomes)
    print(f"{len(probes)} instances, {sum(o.compared for o in outcomes)} calls compared, {differing} differences")
    return bool(differing)


if __name__ == "__main__":
    sys.exit(main())
