"""KernelGenerator: builds a program tree under a type's policy, and prints it."""

from contextlib import suppress

from warpmill.errors import WarpmillError
from warpmill.generate.builders.function import DeadEndError
from warpmill.generate.composition.plan import compose
from warpmill.generate.moves.plan import grow
from warpmill.generate.policies.versions import NEWEST_VERSION, version_numbered
from warpmill.generate.tree.printer import LINE_WIDTH, print_program
from warpmill.records.fingerprint import Kernel, describe
from warpmill.records.rng import Rng
from warpmill.records.spec import KernelSpec, check_generator_version

# The least lucky type and size ends well once in about twenty attempts, so only a broken policy gets this far.
MAX_ATTEMPTS = 2000
_PLANS = {"grown": grow, "composed": compose}


class KernelGenerator:
    """Turns a spec into a kernel, with the same bytes in any process, on any machine and Python version."""

    version = NEWEST_VERSION

    def generate(self, spec: KernelSpec) -> Kernel:
        """The result has `source`, `name`, `id`, `structure_hash` and `features`."""
        check_generator_version(spec.generator_version)
        version = version_numbered(spec.generator_version)
        for attempt in range(MAX_ATTEMPTS):
            with suppress(DeadEndError):
                rng = Rng(f"{spec.kernel_type}/{spec.size}/{spec.seed}/{attempt}")
                source = print_program(
                    _PLANS[version.plan](version.policies[spec.kernel_type], version.sizes[spec.size], rng)
                )
                if _is_tidy(source):
                    return describe(source)
        raise WarpmillError(
            f"no {spec.size} {spec.kernel_type} kernel came of seed {spec.seed} in {MAX_ATTEMPTS} attempts"
        )


def _is_tidy(source: str) -> bool:
    return all(len(line) <= LINE_WIDTH for line in source.splitlines())
