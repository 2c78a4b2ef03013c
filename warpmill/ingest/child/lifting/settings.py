"""The settings of Warp that change a kernel's IR, and that a lifted source must therefore set again.

Others, such as `mode`, `verify_fp` and `enable_wide_array_access`, change only what canonical IR leaves out: line
directives, the header and the compiler's flags.
"""

import enum
import itertools
import re
from collections.abc import Iterator, Mapping
from typing import Any

import warp as wp

Settings = Mapping[str, object]

# Not read from `wp.config`, since a caller of `extract_ir` may have changed that before this module is loaded.
DEFAULTS: Settings = {
    "enable_vector_component_overwrites": False,
    "legacy_scalar_return_types": False,
    "deterministic": wp.DeterministicMode.NOT_GUARANTEED,
    "deterministic_max_records": 0,
    "enable_mathdx_gemm": True,
    "enable_mathdx_solver": True,
    "enable_mathdx_fft": True,
    "llvm_cuda": False,
    # A lifted source sets these as options of its kernel or its module.
    "enable_backward": True,
    "default_grid_stride": True,
    "max_unroll": 16,
}
_AS_OPTIONS = ("enable_backward", "default_grid_stride", "max_unroll")
# These change only CUDA code, which is too slow to compare. Each is kept if the source matches its pattern.
_ONLY_ON_CUDA = {
    "enable_mathdx_gemm": r"tile_matmul",
    "enable_mathdx_solver": r"tile_(cholesky|lu\b|ldlt|lower_solve|upper_solve)",
    "enable_mathdx_fft": r"tile_i?fft",
    "llvm_cuda": r"cuda_max_registers|enable_cuda_smem_spilling",
}


def setting(kernel: Any, name: str) -> Any:
    """Return the kernel's module's own option of that name, or else the global setting."""
    own = kernel.module.options.get(name)
    return getattr(wp.config, name) if own is None else own


def changed_settings(kernel: Any) -> Settings:
    values = {name: setting(kernel, name) for name in DEFAULTS if name not in _AS_OPTIONS}
    return {name: value for name, value in values.items() if value != DEFAULTS[name]}


def subsets_to_try(changed: Settings, source: str) -> Iterator[Settings]:
    """Yield each subset of the changed settings that the kernel in `source` may need, the smallest first."""
    certain = [name for name in changed if name in _ONLY_ON_CUDA and re.search(_ONLY_ON_CUDA[name], source)]
    possible = [name for name in changed if name not in _ONLY_ON_CUDA]
    for count in range(len(possible) + 1):
        for chosen in itertools.combinations(possible, count):
            yield {name: changed[name] for name in (*chosen, *certain)}


def spell_settings(settings: Settings) -> str:
    def spelled(value: object) -> str:
        return f"wp.{type(value).__name__}.{value.name}" if isinstance(value, enum.Enum) else repr(value)

    return "\n".join(f"wp.config.{name} = {spelled(value)}" for name, value in settings.items())
