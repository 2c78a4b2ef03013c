"""Which modules are read from their source, and where they lie. Any other is imported, if a kernel needs it."""

import ast
import sys
from collections.abc import Iterator
from pathlib import Path

from warpmill.ingest.requests import SourceFile

_PROJECT_FILES = (".git", "pyproject.toml", "setup.py")


def source_at(stem: Path) -> Path | None:
    """As Python chooses: a package, a module, or else the folder of a namespace package."""
    files = (stem / "__init__.py", stem.parent / f"{stem.name}.py")
    return next((path for path in files if path.is_file()), stem if stem.is_dir() else None)


def root_and_name(file: SourceFile) -> tuple[Path, str]:
    """Folders without an `__init__.py` are packages too, where the file's own imports say so."""
    path, root = Path(file.path), Path(file.root)
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.ImportFrom) and node.level:
            tops = list(path.parents)[node.level - 1 : node.level]
        elif isinstance(node, ast.Import | ast.ImportFrom):
            names = [node.module or ""] if isinstance(node, ast.ImportFrom) else [alias.name for alias in node.names]
            tops = [folder for name in names for folder in path.parents if _holds(folder, name, root)][:1]
        else:
            continue
        for top in tops:
            if top.parent in root.parents and all(map(str.isidentifier, path.parent.relative_to(top.parent).parts)):
                root = top.parent
    parts = path.relative_to(root).with_suffix("").parts if root in path.parents else (file.module or "").split(".")
    name = ".".join(parts).removesuffix(".__init__")
    if all(map(str.isidentifier, parts)) and ((parts[0] == "warp" and len(parts) > 1) or not _is_taken(parts[0])):
        return root, name
    return path.parent, "warpmill_ingested"


def _holds(folder: Path, name: str, root: Path) -> bool:
    top, *rest = name.split(".")
    if folder.name != top or _is_taken(top) or source_at(root / top):
        return False
    return not rest or source_at(folder.joinpath(*rest)) is not None


def _is_taken(top: str) -> bool:
    """By this process, which cannot do without it."""
    return top in sys.stdlib_module_names or top in ("warp", "numpy", "warpmill", "__main__")


def own_packages(root: Path, name: str) -> dict[str, Path]:
    """The file's own package, and the modules beside it in its project. Each with its path, less any suffix."""
    parts = name.split(".")
    # Warp's examples lie in Warp.
    top = parts[:2] if parts[0] == "warp" else parts[:1]
    found = {".".join(top): root.joinpath(*top)}
    for folder in _project_folders(root):
        for path in sorted(folder.iterdir()):
            if path.stem.isidentifier() and not _is_taken(path.stem) and _is_source(path):
                found.setdefault(path.stem, folder / path.stem)
    return found


def _is_source(path: Path) -> bool:
    if not path.is_dir():
        return path.suffix == ".py"
    # A plain folder gives way to an installed package of its name.
    installed = (source_at(Path(folder, path.name)) for folder in sys.path)
    return (path / "__init__.py").is_file() or not any(source and source.is_file() for source in installed)


def _project_folders(root: Path) -> Iterator[Path]:
    if any(root.glob("*.dist-info")):
        return
    yield root
    for folder in (root, *root.parents):
        if any((folder / name).exists() for name in _PROJECT_FILES):
            yield from (place for place in (folder, folder / "src") if place.is_dir())
            return


def installed_source(top: str) -> Path | None:
    stems = (Path(folder, top) for folder in sys.path)
    return next((stem for stem in stems if (source := source_at(stem)) and source.is_file()), None)
