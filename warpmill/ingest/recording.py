"""The folder in which a captured program leaves its kernels. Each file appears whole or not at all."""

import os
import pickle
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from numpy.typing import NDArray

from warpmill.ingest.requests import Draft


class Sighting(NamedTuple):
    file: str
    draft: Draft


class Snapshot(NamedTuple):
    """A launch. The arguments are by dotted path, as in a test case."""

    dim: tuple[int, ...]
    args: Mapping[str, NDArray[Any]]


@dataclass(frozen=True)
class Spool:
    folder: Path

    def _write(self, name: str, content: object) -> None:
        partial = self.folder / f"{os.getpid()}.partial"
        partial.write_bytes(pickle.dumps(content))
        partial.replace(self.folder / name)

    def has_kernel(self, key: str) -> bool:
        return (self.folder / f"{key}.kernel").exists()

    def add_kernel(self, key: str, sighting: Sighting) -> None:
        self._write(f"{key}.kernel", sighting)

    def add_launch(self, key: str, slot: int, snapshot: Snapshot | str) -> None:
        """Or the reason why there is no snapshot."""
        self._write(f"{key}.{slot}.launch", snapshot)

    def kernels(self) -> Iterator[tuple[str, Sighting]]:
        return ((path.stem, pickle.loads(path.read_bytes())) for path in sorted(self.folder.glob("*.kernel")))

    def launches(self, key: str) -> list[Snapshot | str]:
        return [pickle.loads(path.read_bytes()) for path in sorted(self.folder.glob(f"{key}.*.launch"))]
