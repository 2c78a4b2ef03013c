"""Private temporary folders that are removed even after kill -9, by the next process that makes one."""

import fcntl
import os
import shutil
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path

from warpmill.errors import UsageError

_PREFIX = "warpmill-scratch-"
_LOCK = "lock"
# In a compiler process's scratch folder: what ends with the process, and the precompiled headers that outlive it.
WORK_FOLDER, HEADER_FOLDER = "child", "headers"


def remove_tree(folder: Path) -> None:
    """Remove what can be removed of a folder that untrusted code may have filled."""
    try:
        shutil.rmtree(folder, ignore_errors=True)
    except RecursionError:
        subprocess.run(["rm", "-rf", "--", folder], env={"PATH": os.defpath}, check=False)


class Scratch:
    """A private temporary folder. Its owner holds a lock inside, which is released however the owner ends."""

    def __init__(self, parent: Path) -> None:
        parent.mkdir(parents=True, exist_ok=True)
        remove_abandoned(parent)
        self.path = Path(tempfile.mkdtemp(prefix=_PREFIX, dir=parent)).resolve()
        # Locked before it has its name, so that nobody finds it unlocked.
        self._lock = (self.path / "new").open("w")
        fcntl.flock(self._lock, fcntl.LOCK_EX)
        (self.path / "new").rename(self.path / _LOCK)

    def close(self) -> None:
        remove_tree(self.path)
        self._lock.close()


def scratch_for_compiler(parent: Path) -> Scratch:
    """Make a scratch folder that Warp can compile in, which needs a path without spaces."""
    if any(character.isspace() for character in str(parent.resolve())):
        raise UsageError(f"Warp's compiler flags cannot hold the path {parent}: set WARPMILL_SCRATCH_DIR to another")
    return Scratch(parent)


def remove_abandoned(parent: Path) -> None:
    """Remove this user's scratch folders whose owners have ended."""
    for folder in parent.glob(f"{_PREFIX}*"):
        with suppress(OSError), (folder / _LOCK).open() as lock:
            if folder.stat().st_uid == os.getuid():
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                remove_tree(folder)
