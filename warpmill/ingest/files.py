"""From the paths and module names that a user gives to Python files, without importing any of them."""

import ast
import importlib.machinery
import importlib.util
import os
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from importlib import metadata
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

from warpmill.errors import UsageError
from warpmill.ingest.requests import SourceFile
from warpmill.records.licenses import as_expression

MAX_FILE_BYTES = 2 << 20
_SKIPPED_FOLDERS = ("__pycache__", "site-packages", "node_modules")
# The License field may hold a licence's whole text.
_LONGEST_NAME = 80


@dataclass(frozen=True, kw_only=True)
class Candidate:
    file: SourceFile
    # As shown in messages and recorded in rows: never an absolute path.
    label: str
    # Whether the user named this very file.
    named: bool


def _package_root(path: Path) -> Path | None:
    """The folder above the outermost package that holds the file. Inner ones may lack an `__init__.py`."""
    importable = takewhile(lambda folder: folder.name.isidentifier(), path.parents)
    packages = [folder for folder in importable if (folder / "__init__.py").is_file()]
    return packages[-1].parent if packages else None


def _locate_module(name: str) -> Path | None:
    top, *rest = name.split(".")
    if not all(part.isidentifier() for part in (top, *rest)):
        return None
    spec = importlib.machinery.PathFinder.find_spec(top, [str(Path.cwd())]) or importlib.util.find_spec(top)
    if spec is None:
        return None
    if not spec.submodule_search_locations:
        return Path(spec.origin) if not rest and spec.origin and spec.origin.endswith(".py") else None
    places = (Path(folder, *rest) for folder in spec.submodule_search_locations)
    return next((path for place in places for path in (place, place.with_suffix(".py")) if path.exists()), None)


def _python_files(folder: Path) -> Iterator[Path]:
    for parent, folders, names in os.walk(folder):
        folders[:] = sorted(name for name in folders if not name.startswith(".") and name not in _SKIPPED_FOLDERS)
        yield from (Path(parent, name) for name in sorted(names) if name.endswith(".py"))


def candidates(argument: str) -> list[Candidate]:
    given = Path(argument).expanduser()
    found = given if argument and given.exists() else _locate_module(argument)
    if found is None:
        raise UsageError(f"{argument} is neither a file, a folder nor a module that can be imported")
    found = found.resolve()
    listed = []
    for path in _python_files(found) if found.is_dir() else [found]:
        root = _package_root(path) if path.suffix == ".py" and path.stem.isidentifier() else None
        relative = path.relative_to(root or (found if found.is_dir() else found.parent))
        module = ".".join(relative.with_suffix("").parts).removesuffix(".__init__") if root else None
        file = SourceFile(path=str(path.resolve()), root=str(root or path.parent), module=module)
        listed.append(Candidate(file=file, label=relative.as_posix(), named=path == found))
    return listed


def _decoded(data: bytes) -> str:
    try:
        return importlib.util.decode_source(data)
    except (SyntaxError, UnicodeError):
        raise ValueError("its encoding is not one that Python imports; save it as UTF-8") from None


def inspect_file(candidate: Candidate) -> tuple[bool, str | None]:
    """Whether the file is worth importing, and what is wrong with it if anything is.

    Importing runs a file, so one that was only found in a folder is left alone unless it mentions a kernel.
    """
    path = Path(candidate.file.path)
    try:
        if not path.is_file():
            return False, "it is not a plain file"
        if path.stat().st_size > MAX_FILE_BYTES:
            return False, f"it is larger than the limit of {MAX_FILE_BYTES >> 20} MB"
        data = path.read_bytes()
        text = _decoded(data)
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(text)
    except OSError as error:
        return False, str(error.strerror)
    except SyntaxError as error:
        return False, f"syntax error{f' on line {error.lineno}' if error.lineno else ''}: {error.msg}"
    except (ValueError, RecursionError, MemoryError) as error:
        return False, f"it is not Python source: {error}"
    names = (
        getattr(node, "attr", None) or getattr(node, "name", None)
        for node in ast.walk(tree)
        if isinstance(node, ast.Attribute | ast.alias)
    )
    return candidate.named or ("warp" in text and any(name in ("kernel", "Kernel") for name in names)), None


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
