"""The folder in which a captured program leaves its kernels and launches, for warpmill to read when it has ended."""

import os
import pickle
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from numpy.typing import NDArray

from warpmill.ingest.requests import Draft


class RecordedKernel(NamedTuple):
    file: str
    draft: Draft


class RecordedLaunch(NamedTuple):
    dim: tuple[int, ...]
    # By dotted path, such as "body.mass", as in a test case.
    args: Mapping[str, NDArray[Any]]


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

    def add_launch(self, key: str, slot: int, launch: RecordedLaunch | str) -> None:
        """Store a launch, or the reason why its arguments were not read. It replaces what the slot held."""
        self._write(f"{key}.{slot}.launch", launch)

    def kernels(self) -> Iterator[tuple[str, RecordedKernel]]:
        return ((path.stem, pickle.loads(path.read_bytes())) for path in sorted(self.folder.glob("*.kernel")))

    def launches(self, key: str) -> list[RecordedLaunch | str]:
        return [pickle.loads(path.read_bytes()) for path in sorted(self.folder.glob(f"{key}.*.launch"))]
