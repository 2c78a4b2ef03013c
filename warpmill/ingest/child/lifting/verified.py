"""The two steps of lifting: drafting sources for a live kernel, and verifying that one gives the same IR.

Drafting runs no source and changes no setting, so it may happen in a user's own process. Verifying may not.
"""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any

from warpmill.compiler.child.canonical import canonical_ir
from warpmill.compiler.child.codegen import generate
from warpmill.compiler.ir import Ir
from warpmill.compiler.protocol import Fault
from warpmill.ingest.child.lifting.choices import generate_original
from warpmill.ingest.child.lifting.module import lift
from warpmill.ingest.child.lifting.settings import changed_settings, subsets_to_try
from warpmill.ingest.child.lifting.spelling import UnliftableError
from warpmill.ingest.requests import Draft, Lifted
from warpmill.records.targets import CPU


def _comparable(ir: Ir) -> str:
    """Remove the Python text that an `assert` quotes, since lifting may have rewritten the names in it."""
    return re.sub(r'(?<=assert\(\(\(void\))"(\\.|[^"\\])*"', "", ir.text)


def draft_sources(kernel: Any, lifted: Lifted) -> Draft:
    """Generate the live kernel's C++, and write a source for each subset of the settings that it may need."""
    try:
        original = generate_original(kernel)
    except UnliftableError as error:
        return Draft(kernel=replace(lifted, reason=str(error)))
    except Exception as error:
        reason = f"Warp cannot generate it: {type(error).__name__}: {error}"
        return Draft(kernel=replace(lifted, rejected=True, reason=reason))
    try:
        plain = lift(kernel, {}, original.used, original.launch_bounds)
    except UnliftableError as error:
        return Draft(kernel=replace(lifted, reason=str(error)))
    except Exception as error:
        return Draft(kernel=replace(lifted, reason=f"it could not be rewritten: {type(error).__name__}: {error}"))
    choices = subsets_to_try(changed_settings(kernel), plain)
    sources = tuple(lift(kernel, each, original.used, original.launch_bounds) if each else plain for each in choices)
    fits_cpu = original.block_dim == CPU.block_dim
    lifted = replace(lifted, block_dim=original.launch_bounds if fits_cpu else original.block_dim, fits_cpu=fits_cpu)
    return Draft(kernel=lifted, original=original.code, sources=sources)


def verify(draft: Draft, folder: Path) -> Lifted:
    """Return the kernel with the first source that gives the original's IR, or with the reason why none does."""
    lifted = draft.kernel
    target = CPU if lifted.fits_cpu else replace(CPU, block_dim=lifted.block_dim or CPU.block_dim)
    for source in draft.sources:
        again = generate(source, target, 0, folder)
        if isinstance(again, Fault):
            lifted = replace(lifted, reason=f"its lifted source is rejected: {again.message}")
        elif _comparable(again.ir) != _comparable(canonical_ir(draft.original)):
            lifted = replace(lifted, reason="its lifted source gives other IR than the original")
        elif "\nwp.config.deterministic =" in source:
            reason = "in a deterministic mode it takes hidden arguments, which only Warp's own launch can give"
            return replace(lifted, reason=reason)
        else:
            return replace(draft.kernel, source=source)
    return lifted
