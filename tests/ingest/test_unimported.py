"""Files that cannot be imported give the kernels that importing them would, and never a guess."""

import re
from textwrap import indent

from tests.ingest.unimportable import ABSENT, KERNEL, REFUSED, SEVENS, collect_from, write_package


def sources_of(collected, module):
    return [entry.kernel.source for place, entry in collected.kernels if place.startswith(f"package/{module}.py:")]


def skipped_in(collected, module):
    return [line.partition(" ")[2] for line in collected.skipped if line.startswith(f"package/{module}.py:")]


def test_a_package_is_read_as_it_would_be_imported(tmp_path):
    package = write_package(tmp_path)
    read = collect_from(package)
    assert not (tmp_path / "ran").exists()
    assert "read package/cycle.py without importing it: ModuleNotFoundError: No module named 'absent'" in read.notes
    assert not read.rejected
    (tmp_path / "absent.py").write_text(ABSENT)
    imported = collect_from(*(package / f"{name}.py" for name in (*SEVENS, "generic", "declarations")))
    assert (imported.notes, imported.skipped) == ([], [])

    for name in (*SEVENS, "generic"):
        assert (name, skipped_in(read, name), sources_of(read, name)) == (name, [], sources_of(imported, name))
    for name in SEVENS:
        assert re.search(r"\b7\b", *sources_of(read, name)), name
    for name, (_, _, said) in REFUSED.items():
        assert (name, sources_of(read, name)) == (name, [])
        [line] = skipped_in(read, name)
        assert "could not be resolved" in line and said in line, name

    expected = [
        source for source in sources_of(imported, "declarations") if not re.search("needs_absent|unmade", source)
    ]
    assert (len(expected), sources_of(read, "declarations")) == (10, expected)
    needs_absent, unmade = skipped_in(read, "declarations")
    assert needs_absent.startswith("needs_absent: absent could not be resolved (package/declarations.py:")
    assert re.match(r"unmade: package/declarations.py:\d+ would make it, but absent could not", unmade)


def test_layouts_without_init_files_and_a_neighbour_that_does_not_import(tmp_path, monkeypatch):
    head = "import absent\nimport warp as wp\n"
    files = {
        "project/pyproject.toml": "",
        "project/src/space/numbers.py": "import absent\nN = 7",
        "project/src/space/relative.py": f"{head}from .numbers import N",
        "project/src/space/inner/__init__.py": "",
        "project/src/space/inner/absolute.py": f"{head}from space.numbers import N",
        "project/demos/beside.py": "import absent\nN = 7",
        "project/demos/sibling.py": f"{head}from beside import N",
        "project/demos/from source.py": f"{head}from space import numbers\nN = numbers.N",
        "project/demos/neighbour.py": f"{head}from library.numbers import N",
        "project/demos/path.py": f"{head}import sys\nsys.path.append({str(tmp_path / 'far')!r})\nfrom away import N",
        "project/demos/older.py": f"{head}import warp\nimport warp.gone\nN = warp.constant(7)",
        "project/demos/guarded.py": f"try:\n{indent(head, '    ')}except ImportError:\n    wp = None\nN = 7\n"
        f"if wp is not None:{indent(KERNEL.format('N'), '    ')}",
        "far/away.py": "N = 7",
        "site/library/__init__.py": "import absent",
        "site/library/numbers.py": "N = 7",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + KERNEL.format("N") * text.startswith(head))
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site"), prepend=":")
    collected = collect_from(tmp_path / "project")
    assert (collected.skipped, len(collected.kernels), len(collected.entries)) == ([], 8, 1)
