"""Gives each compiler process a copy of the precompiled headers that tests/support/headers.py has made."""

import os
import sys

if sys.orig_argv[2:4] == ["-m", "warpmill.compiler.child.server"] and "SHARED_HEADERS" in os.environ:
    import shutil
    from pathlib import Path

    made, (scratch, sandboxed) = Path(os.environ["SHARED_HEADERS"]), sys.orig_argv[6:8]
    own = Path(scratch, made.name)
    # A precompiled header refers to its source, which a sandbox could not read.
    if sandboxed == "False" and not any(own.iterdir()):
        shutil.copytree(made, own, dirs_exist_ok=True)
