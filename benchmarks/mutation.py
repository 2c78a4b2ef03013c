"""How many seeded faults in the IR the checks catch."""

from benchmarks.common import options, print_table
from tests.support.kernels import generated
from tests.support.mutants import KINDS, ever_shows, mutants
from warpmill.compiler.process import CompilerProcess
from warpmill.system.settings import Settings


def main():
    given = options(__doc__, count=200, first=0, cases=12)
    with CompilerProcess(Settings()) as compiler:
        found = list(mutants(compiler, generated(given.count, given.first)))
        silent = [m for m in found if not m.caught and not ever_shows(compiler, m, given.cases)]
    groups = {kind: [mutant for mutant in found if mutant.kind == kind] for kind in KINDS} | {"all": found}
    caught = {kind: sum(mutant.caught for mutant in group) for kind, group in groups.items()}
    rows = [(kind, len(group), caught[kind], f"{caught[kind] / len(group):.1%}") for kind, group in groups.items()]
    print_table(("fault", "seeded", "caught", "share"), rows)
    showing = len(found) - len(silent)
    print(f"{len(silent)} survivors show on none of {given.cases} other test cases either;", end=" ")
    print(f"of the other {showing} faults, {caught['all'] / showing:.1%} are caught\n")
    for mutant in found:
        if not mutant.caught:
            print(f"survived in {mutant.kernel.id[:8]}, {mutant.kind}: {mutant.line}{' (silent)' * (mutant in silent)}")


if __name__ == "__main__":
    main()
