"""Which installed package a file belongs to, and under which licence."""

import importlib.util
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import NamedTuple

from warpmill.ingest.requests import SourceFile
from warpmill.records.licenses import as_expression

# The License field may hold a licence's whole text.
_LONGEST_NAME = 80


class Package(NamedTuple):
    name: str
    version: str
    license: str | None


def _license(distribution: metadata.Distribution) -> str | None:
    fields = distribution.metadata
    classifiers = [
        entry.rpartition(" :: ")[2] for entry in fields.get_all("Classifier", []) if entry.startswith("License ::")
    ]
    names = (*fields.get_all("License-Expression", []), *fields.get_all("License", []), *classifiers)
    return next((as_expression(name) for name in names if 0 < len(name) <= _LONGEST_NAME and name != "UNKNOWN"), None)


@cache
def _installed(top: str, root: str) -> Package | None:
    for name in metadata.packages_distributions().get(top, ()):
        spec = importlib.util.find_spec(top)
        # A folder of the user's may merely share its name with an installed package.
        if spec is not None and spec.origin and Path(root) in Path(spec.origin).resolve().parents[:2]:
            distribution = metadata.distribution(name)
            return Package(distribution.name, distribution.version, _license(distribution))
    return None


def package_of(file: SourceFile) -> Package | None:
    return _installed((file.module or Path(file.path).stem).partition(".")[0], file.root)
