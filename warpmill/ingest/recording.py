"""The folder in which a captured program leaves its kernels and launches, for warpmill to read when it has ended."""

import os
import pickle
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from warpmill.ingest.requests import Draft
from warpmill.reference.program.snapshot import Overwritten, Snapshot


class RecordedKernel(NamedTuple):
    file: str
    draft: Draft


class RecordedOverwrite(NamedTuple):
    """A launch on a tape, and those of its arrays that changed afterwards."""

    launch: Snapshot
    arrays: Mapping[str, Overwritten]


@dataclass(frozen=True)
class Recording:
    folder: Path

    def _write(self, name: str, content: object) -> None:
        """Write the file whole or not at all, since the program may crash at any moment."""
        partial = self.folder / f"{os.getpid()}.partial"
        partial.write_bytes(pickle.dumps(content))
        partial.replace(self.folder / name)

    def has_kernel(self, key: str) -> bool:
        return (self.folder / f"{key}.kernel").exists()

    def add_kernel(self, key: str, kernel: RecordedKernel) -> None:
        self._write(f"{key}.kernel", kernel)

    def add_launch(self, key: str, slot: int, launch: Snapshot) -> None:
        """Store a launch in one of this process's slots. It replaces what the slot held."""
        self._write(f"{key}.{slot:04}.{os.getpid():08}.launch", launch)

    def set_overwrite(self, key: str, number: int, overwrite: RecordedOverwrite | None) -> None:
        name = f"{key}.{number:08}.{os.getpid():08}.overwrite"
        if overwrite is None:
            (self.folder / name).unlink(missing_ok=True)
        else:
            self._write(name, overwrite)

    def kernels(self) -> Iterator[tuple[str, RecordedKernel]]:
        return ((path.stem, pickle.loads(path.read_bytes())) for path in sorted(self.folder.glob("*.kernel")))

    def launches(self, key: str) -> Iterator[Snapshot]:
        return (pickle.loads(path.read_bytes()) for path in sorted(self.folder.glob(f"{key}.*.launch")))

    def overwrites(self, key: str) -> Iterator[RecordedOverwrite]:
        return (pickle.loads(path.read_bytes()) for path in sorted(self.folder.glob(f"{key}.*.overwrite")))
