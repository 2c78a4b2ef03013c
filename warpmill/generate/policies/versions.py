"""The generator's versions. A released one stays for good, since stored specs and unfinished jobs name it."""

from warpmill.errors import UsageError
from warpmill.generate.policies.policy import GeneratorVersion
from warpmill.generate.policies.version1 import VERSION_1
from warpmill.generate.policies.version2.types import VERSION_2

VERSIONS = {1: VERSION_1, 2: VERSION_2}
NEWEST_VERSION = max(VERSIONS)
# Of all versions.
KERNEL_TYPES = tuple({name: None for version in VERSIONS.values() for name in version.policies})
SIZES = {name: size for version in VERSIONS.values() for name, size in version.sizes.items()}


def version_numbered(number: int) -> GeneratorVersion:
    if number not in VERSIONS:
        raise UsageError(f"unknown generator version {number}; this warpmill has {', '.join(map(str, VERSIONS))}")
    return VERSIONS[number]
