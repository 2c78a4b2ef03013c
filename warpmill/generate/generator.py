"""KernelGenerator: composes a program tree under the policy of the spec's type, and prints it."""

from contextlib import suppress
from dataclasses import replace

from warpmill.errors import WarpmillError
from warpmill.generate.composition.composer import DeadEndError
from warpmill.generate.composition.plan import compose
from warpmill.generate.policies.kernel_types import POLICIES, SIZE_LIMITS
from warpmill.generate.printer import LINE_WIDTH, print_program
from warpmill.records.fingerprint import Kernel, describe
from warpmill.records.rng import Rng
from warpmill.records.spec import KernelSpec, check_generator_version

# The least lucky type and size succeeds in about one attempt of twenty, so only a broken policy needs this many.
MAX_ATTEMPTS = 2000


class KernelGenerator:
    """Turns a spec into a kernel, with the same bytes in any process, on any machine and Python version."""

    def generate(self, spec: KernelSpec) -> Kernel:
        """Generate the kernel, which has `source`, `name`, `id`, `structure_hash`, `features` and `domain`."""
        check_generator_version(spec.generator_version)
        for attempt in range(MAX_ATTEMPTS):
            with suppress(DeadEndError):
                rng = Rng(f"{spec.kernel_type}/{spec.size}/{spec.seed}/{attempt}")
                program = compose(POLICIES[spec.kernel_type], SIZE_LIMITS[spec.size], rng)
                source = print_program(program)
                if max(map(len, source.splitlines())) <= LINE_WIDTH:
                    return replace(describe(source), domain=program.domain)
        raise WarpmillError(
            f"no {spec.size} {spec.kernel_type} kernel came of seed {spec.seed} in {MAX_ATTEMPTS} attempts"
        )
