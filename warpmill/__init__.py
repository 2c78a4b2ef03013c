"""Training data for language models: NVIDIA Warp kernels with their generated C++ and CUDA, checked by running.

These four names are the public API. All else is private.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from warpmill.generate.generator import KernelGenerator
    from warpmill.ingest.extract import extract_ir
    from warpmill.records.spec import KernelSpec
    from warpmill.scoring.scorer import Scorer

__all__ = ["KernelGenerator", "KernelSpec", "Scorer", "extract_ir"]

# Loaded on first use, since every module of the package passes through here.
_HOMES = {
    "KernelGenerator": "generate.generator",
    "KernelSpec": "records.spec",
    "Scorer": "scoring.scorer",
    "extract_ir": "ingest.extract",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'warpmill' has no attribute {name!r}")
    return getattr(import_module(f"warpmill.{_HOMES[name]}"), name)
