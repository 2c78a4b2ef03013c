"""Lifting a live kernel into a source that is shown to give the same IR.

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
from warpmill.ingest.child.lifting.choices import original_of
from warpmill.ingest.child.lifting.module import lift
from warpmill.ingest.child.lifting.settings import candidates, changed_settings
from warpmill.ingest.child.lifting.spelling import UnliftableError
from warpmill.ingest.requests import Draft, Lifted
from warpmill.records.targets import CPU


def _compared(ir: Ir) -> str:
    """An `assert` quotes its own Python text, in which names may have been rewritten."""
    return re.sub(r'(?<=assert\(\(\(void\))"(\\.|[^"\\])*"', "", ir.text)


def drafted(kernel: Any, found: Lifted) -> Draft:
    try:
        original = original_of(kernel)
    except UnliftableError as error:
        return Draft(found=replace(found, reason=str(error)))
    except Exception as error:
        reason = f"Warp cannot generate it: {type(error).__name__}: {error}"
        return Draft(found=replace(found, rejected=True, reason=reason))
    try:
        plain = lift(kernel, {}, original.used, original.launch_bounds)
    except UnliftableError as error:
        return Draft(found=replace(found, reason=str(error)))
    except Exception as error:
        return Draft(found=replace(found, reason=f"it could not be rewritten: {type(error).__name__}: {error}"))
    choices = candidates(changed_settings(kernel), plain)
    sources = tuple(lift(kernel, each, original.used, original.launch_bounds) if each else plain for each in choices)
    fits_cpu = original.block_dim == CPU.block_dim
    found = replace(found, block_dim=original.launch_bounds if fits_cpu else original.block_dim, fits_cpu=fits_cpu)
    return Draft(found=found, original=original.code, sources=sources)


def verified(draft: Draft, folder: Path) -> Lifted:
    found = draft.found
    target = CPU if found.fits_cpu else replace(CPU, block_dim=found.block_dim or CPU.block_dim)
    for source in draft.sources:
        again = generate(source, target, 0, folder)
        if isinstance(again, Fault):
            found = replace(found, reason=f"its lifted source is rejected: {again.message}")
        elif _compared(again.ir) != _compared(canonical_ir(draft.original)):
            found = replace(found, reason="its lifted source gives other IR than the original")
        elif "\nwp.config.deterministic =" in source:
            reason = "in a deterministic mode it takes hidden arguments, which only Warp's own launch can give"
            return replace(found, reason=reason)
        else:
            return replace(draft.found, source=source)
    return found
