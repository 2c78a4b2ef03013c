"""The versions of Warp that are supported, and the little that a process without Warp must know about them.

All else that differs between them is in compiler/child/warp_private/.
"""

from functools import cache
from importlib.metadata import version

from packaging.version import Version

# These are used as they are. Any later version is tried before it is used.
KNOWN_VERSIONS = ("1.17.0", "1.18.0", "1.19.0", "1.20.0", "1.20.1")


def without_build(warp: str) -> str:
    """Drop a local part, as in `1.20.1+cu12`. All builds of one version generate the same IR."""
    return Version(warp).public


def release_of(warp: str) -> tuple[int, int]:
    """Return the major and minor number. Warp's headers and the form of its IR change only with these."""
    parsed = Version(warp)
    return parsed.major, parsed.minor


@cache
def installed_warp() -> str:
    return without_build(version("warp-lang"))


def hash_grid_origin() -> int:
    """Return what Warp adds to a cell's coordinates before it wraps them. That decides the order of the points."""
    return 0 if release_of(installed_warp()) >= (1, 19) else 1 << 20


def textures_have_gradients() -> bool:
    """Before 1.19, Warp declares that sampling a texture is not differentiable."""
    return release_of(installed_warp()) >= (1, 19)


def texture_option_words() -> int:
    """Count the 32-bit words that follow a texture's sizes in a kernel's argument."""
    return 2 if release_of(installed_warp()) == (1, 18) else 1
