"""Encodes rows as Parquet or JSON Lines, and writes each split into files of bounded size."""

import json
from collections import deque
from collections.abc import Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple, Self
from uuid import uuid4

import pyarrow as pa
import pyarrow.parquet as pq

from warpmill.dataset.splits import SPLITS
from warpmill.models.rows import Row

# Rows wait in memory until they fill one row group.
_GROUP_BYTES = 16 << 20
# How many pages may wait for the writer: enough to keep the pool at work while a row group is compressed.
_PAGES_BEHIND = 8
# These columns seldom repeat, so dictionary encoding would only cost time.
_LONG_TEXTS = {"python_source", "test_case", "prompt", "completion"} | {
    f"{code}_{part}" for code in ("ir", "standalone") for part in ("prelude", "forward", "backward")
}


class EncodedRows(NamedTuple):
    """Rows in a temporary Arrow file, on their way to the writing process. A pipe would cost as much as compression."""

    path: Path
    # The bytes of each row before compression.
    sizes: list[int]


def _text_size(values: Any) -> int:
    if isinstance(values, dict):
        values = values.values()
    elif isinstance(values, tuple):
        # The numbers of a line map, which are too many to look at one by one.
        return 4 * len(values)
    return sum(
        len(each) if isinstance(each, str) else _text_size(each) if isinstance(each, list | dict | tuple) else 8
        for each in values
    )


def encode(rows: list[Row], format_: str, schema: pa.Schema, folder: Path) -> EncodedRows:
    """Encode the rows into a new temporary file in `folder`."""
    if format_ == "parquet":
        batch, sizes = pa.RecordBatch.from_pylist(rows, schema), [_text_size(row) for row in rows]
    else:
        lines = [f"{json.dumps(row)}\n".encode() for row in rows]
        batch, sizes = pa.record_batch({"line": lines}), [len(line) for line in lines]
    path = folder / uuid4().hex
    with pa.ipc.new_file(str(path), batch.schema) as file:
        file.write(batch)
    return EncodedRows(path, sizes)


def _open_shard(path: Path, format_: str, schema: pa.Schema) -> pq.ParquetWriter | BinaryIO:
    if format_ != "parquet":
        return path.open("wb")
    short = [name for name in schema.names if name not in _LONG_TEXTS]
    # Statistics of long texts are of no use and would swell the footer.
    return pq.ParquetWriter(path, schema, compression="zstd", use_dictionary=short, write_statistics=False)


class _Shards:
    """Writes the shards of one split. Each holds at most `limit` bytes before compression, or a single row."""

    def __init__(self, folder: Path, split: str, format_: str, limit: int) -> None:
        self._folder, self._split, self._format, self._limit = folder, split, format_, limit
        self._paths: list[Path] = []
        self._writer: pq.ParquetWriter | BinaryIO | None = None
        self._waiting: list[pa.RecordBatch] = []
        self._waiting_bytes = self._shard_bytes = 0

    def add(self, rows: EncodedRows) -> None:
        batch = pa.ipc.open_file(pa.memory_map(str(rows.path))).get_batch(0)
        rows.path.unlink()
        start = 0
        for number, size in enumerate(rows.sizes):
            if self._shard_bytes + size > self._limit:
                self._waiting.append(batch[start:number])
                self._end_shard()
                start = number
            self._waiting_bytes += size
            self._shard_bytes += size
        self._waiting.append(batch[start:])
        if self._waiting_bytes >= _GROUP_BYTES:
            self._flush()

    def _flush(self) -> None:
        if self._waiting_bytes:
            table = pa.Table.from_batches(self._waiting)
            if self._writer is None:
                self._folder.mkdir(parents=True, exist_ok=True)
                self._paths.append(self._folder / f"{self._split}-{len(self._paths)}.part")
                self._writer = _open_shard(self._paths[-1], self._format, table.schema)
            if isinstance(self._writer, pq.ParquetWriter):
                self._writer.write_table(table)
            else:
                self._writer.writelines(table["line"].to_pylist())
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


class SplitWriter:
    """Writes one target's pages in order. It has a thread of its own, so that compression keeps no reader waiting."""

    def __init__(self, folder: Path, format_: str, limit: int) -> None:
        self._shards = {split: _Shards(folder, split, format_, limit) for split in SPLITS}
        self._thread, self._behind = ThreadPoolExecutor(1), deque[Future[None]]()

    def __enter__(self) -> Self:
        return self

    def add(self, page: Mapping[str, EncodedRows]) -> None:
        self._behind.append(self._thread.submit(self._write, page))
        if len(self._behind) > _PAGES_BEHIND:
            self._behind.popleft().result()

    def _write(self, page: Mapping[str, EncodedRows]) -> None:
        for split, rows in page.items():
            self._shards[split].add(rows)

    def __exit__(self, error: type[BaseException] | None, *_: object) -> None:
        self._thread.shutdown(cancel_futures=error is not None)
        if error is None:
            for written in self._behind:
                written.result()
            for shards in self._shards.values():
                shards.close()
