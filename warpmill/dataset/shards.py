"""Writing one split's rows into files of bounded size."""

import json
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from warpmill.models.rows import Row

# Rows wait in memory until they fill one row group.
_GROUP_BYTES = 16 << 20


class _Parquet:
    def __init__(self, path: Path, schema: pa.Schema) -> None:
        # Statistics of long texts are of no use and would swell the footer.
        self._writer = pq.ParquetWriter(path, schema, compression="zstd", write_statistics=False)

    def write(self, rows: list[Row]) -> None:
        self._writer.write_table(pa.Table.from_pylist(rows, self._writer.schema))

    def close(self) -> None:
        self._writer.close()


class _JsonLines:
    def __init__(self, path: Path, _: pa.Schema) -> None:
        self._file = path.open("w", encoding="utf-8", newline="\n")

    def write(self, rows: list[Row]) -> None:
        self._file.writelines(json.dumps(row) + "\n" for row in rows)

    def close(self) -> None:
        self._file.close()


FORMATS: dict[str, type[_Parquet | _JsonLines]] = {"parquet": _Parquet, "jsonl": _JsonLines}


def _size(value: Any) -> int:
    if isinstance(value, dict):
        return sum(len(key) + _size(part) for key, part in value.items())
    if isinstance(value, list):
        return sum(map(_size, value))
    # With room for what JSON adds: quotes, separators and an escape at each line's end.
    return len(value) + value.count("\n") + 8 if isinstance(value, str) else 24


class Shards:
    """A shard holds at most `limit` bytes before compression, or a single row."""

    def __init__(self, folder: Path, split: str, format_: str, schema: pa.Schema, limit: int) -> None:
        self._folder, self._split, self._format, self._schema, self._limit = folder, split, format_, schema, limit
        self._paths: list[Path] = []
        self._writer: _Parquet | _JsonLines | None = None
        self._waiting: list[Row] = []
        self._waiting_bytes = self._shard_bytes = 0

    def add(self, row: Row) -> None:
        size = _size(row)
        if self._shard_bytes + size > self._limit:
            self._end_shard()
        self._waiting.append(row)
        self._waiting_bytes += size
        self._shard_bytes += size
        if self._waiting_bytes >= _GROUP_BYTES:
            self._flush()

    def _flush(self) -> None:
        if not self._waiting:
            return
        if self._writer is None:
            self._folder.mkdir(exist_ok=True)
            self._paths.append(self._folder / f"{self._split}-{len(self._paths)}.part")
            self._writer = FORMATS[self._format](self._paths[-1], self._schema)
        self._writer.write(self._waiting)
        self._waiting, self._waiting_bytes = [], 0

    def _end_shard(self) -> None:
        self._flush()
        if self._writer is not None:
            self._writer.close()
        self._writer, self._shard_bytes = None, 0

    def close(self) -> None:
        self._end_shard()
        for number, path in enumerate(self._paths):
            path.rename(self._folder / f"{self._split}-{number:05}-of-{len(self._paths):05}.{self._format}")
