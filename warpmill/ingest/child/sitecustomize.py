"""Start the recorder in each Python of a captured program, as soon as that Python has imported Warp.

`run_program` copies this file to a folder on PYTHONPATH, beside an `options.json`. The Python that runs it may be of
another version, and may not have warpmill installed.
"""

from __future__ import annotations

import importlib
import importlib.util
import json
import sys
from contextlib import suppress
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from typing import Any

_HERE = Path(__file__).parent


def _start_recorder(warp: Any) -> None:
    options, path = json.loads((_HERE / "options.json").read_text()), sys.path[:]
    versions = f"Python {sys.version_info[0]}.{sys.version_info[1]} and Warp {warp.__version__}"
    try:
        if versions != options["versions"]:
            raise ImportError(f"it has {versions}, and warpmill has {options['versions']}")
        sys.path += options["path"]
        importlib.import_module("warpmill.ingest.child.recorder").start(**options["recorder"])
    except Exception as error:
        (_HERE / "refusal").write_text(str(error))
    finally:
        sys.path[:] = path


class _WarpFinder:
    """An import hook that lets Warp load as usual, and then starts the recorder."""

    searching = False

    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        if name != "warp" or self.searching:
            return None
        self.searching = True
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self.searching = False
        loader: Any = spec and spec.loader
        if loader is not None:
            execute = loader.exec_module

            def execute_and_record(module: Any) -> None:
                del loader.exec_module
                execute(module)
                # A process that outlives the capture finds the folder gone.
                with suppress(OSError):
                    _start_recorder(module)

            loader.exec_module = execute_and_record
        return spec


def _run_hidden_sitecustomize() -> None:
    """Run the `sitecustomize` that Python would have found if ours were not first on the path."""
    sys.path[:] = [entry for entry in sys.path if entry != str(_HERE)]
    spec = PathFinder.find_spec("sitecustomize")
    if spec is not None and spec.loader is not None:
        module = sys.modules["sitecustomize"] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)


sys.meta_path.insert(0, _WarpFinder())
_run_hidden_sitecustomize()
