"""Finding the Python files that a user's arguments name, and their packages, without importing any of them."""

import ast
import importlib.machinery
import importlib.util
import os
import warnings
from collections.abc import Iterator
from functools import cache
from importlib import metadata
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

from warpmill.errors import UsageError, WarpmillError
from warpmill.ingest.requests import SourceFile
from warpmill.records.licenses import as_expression

MAX_FILE_BYTES = 2 << 20
_SKIPPED_FOLDERS = ("__pycache__", "site-packages", "node_modules")
# A package's License field that is longer than this holds the licence's text, and not its name.
_MAX_LICENSE = 80


class UnreadableError(WarpmillError):
    """A file cannot be read as Python source."""


def printable(text: str) -> str:
    """Escape the bytes of a file's name that are not UTF-8, since no database or terminal would take them."""
    return text.encode(errors="backslashreplace").decode()


def _package_root(path: Path) -> Path | None:
    """Return the folder above the outermost package that holds the file. Inner ones may lack an `__init__.py`."""
    importable = takewhile(lambda folder: folder.name.isidentifier(), path.parents)
    packages = [folder for folder in importable if (folder / "__init__.py").is_file()]
    return packages[-1].parent if packages else None


def _locate_module(name: str) -> Path | None:
    top, *rest = name.split(".")
    if not all(part.isidentifier() for part in (top, *rest)):
        return None
    try:
        spec = importlib.machinery.PathFinder.find_spec(top, [str(Path.cwd())]) or importlib.util.find_spec(top)
    except ValueError:
        # A loaded module that came from no import, such as `__main__`.
        return None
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


def source_files(argument: str) -> list[SourceFile]:
    """List the Python files in a file, a folder, or an importable module or package."""
    # Where a user is unknown or a link leads back to itself, pathlib raises and `os.path` does not.
    given = Path(os.path.expanduser(argument))  # noqa: PTH111
    found = given if argument and given.exists() else _locate_module(argument)
    if found is None:
        raise UsageError(f"{argument!r} is neither a file, a folder nor an importable module with Python source")
    found = found.resolve()
    listed = []
    for path in _python_files(found) if found.is_dir() else [found]:
        root = _package_root(path) if path.suffix == ".py" and path.stem.isidentifier() else None
        relative = path.relative_to(root or (found if found.is_dir() else found.parent))
        module = ".".join(relative.with_suffix("").parts).removesuffix(".__init__") if root else None
        real, folder, label = os.path.realpath(path), str(root or path.parent), printable(relative.as_posix())
        listed.append(SourceFile(path=real, root=folder, module=module, label=label, named=path == found))
    return listed


def parse_file(file: SourceFile) -> tuple[str, ast.Module]:
    """Return the file's text and syntax tree, or raise `UnreadableError`."""
    path = Path(file.path)
    try:
        if not path.is_file():
            raise UnreadableError("it is not a plain file")
        if path.stat().st_size > MAX_FILE_BYTES:
            raise UnreadableError(f"it is larger than the limit of {MAX_FILE_BYTES >> 20} MB")
        text = _decoded(path.read_bytes())
        with warnings.catch_warnings(action="ignore"):
            return text, ast.parse(text)
    except OSError as error:
        raise UnreadableError(str(error.strerror)) from None
    except SyntaxError as error:
        raise UnreadableError(
            f"syntax error{f' on line {error.lineno}' if error.lineno else ''}: {error.msg}"
        ) from None
    except (ValueError, RecursionError, MemoryError) as error:
        raise UnreadableError(f"it is not Python source: {error}") from None


def _decoded(data: bytes) -> str:
    try:
        return importlib.util.decode_source(data)
    except (SyntaxError, UnicodeError):
        raise ValueError("its encoding is not one that Python imports; save it as UTF-8") from None


def is_worth_importing(file: SourceFile) -> bool:
    """Whether the user named the file, or it mentions a Warp kernel. Importing runs a file, so others are left."""
    text, tree = parse_file(file)
    names = (
        getattr(node, "attr", None) or getattr(node, "name", None)
        for node in ast.walk(tree)
        if isinstance(node, ast.Attribute | ast.alias)
    )
    return file.named or ("warp" in text and any(name in ("kernel", "Kernel") for name in names))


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
    return next((as_expression(name) for name in names if 0 < len(name) <= _MAX_LICENSE and name != "UNKNOWN"), None)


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
    """Return the installed package that the file belongs to, if there is one."""
    return _installed((file.module or Path(file.path).stem).partition(".")[0], file.root)
