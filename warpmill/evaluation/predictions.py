"""Reading a file of a model's answers."""

import codecs
import json
from dataclasses import dataclass
from pathlib import Path

from warpmill.errors import WarpmillError
from warpmill.kernels.selection import TARGETS
from warpmill.tasks import TASKS

MAX_FILE_BYTES = 2 << 30


@dataclass(frozen=True)
class Prediction:
    line: int
    id: str
    target: str
    task: str
    completion: str

    @property
    def question(self) -> tuple[str, str, str]:
        return self.id, self.target, self.task


def _parse(number: int, line: str) -> Prediction:
    try:
        record = json.loads(line)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"not JSON ({getattr(error, 'msg', error)}); each line must hold one whole object") from None
    if not isinstance(record, dict):
        raise ValueError("not an object; each line must hold one, with id, target, task and completion")
    for key in ("id", "target", "task", "completion"):
        if not isinstance(record.get(key), str):
            raise ValueError(f"`{key}` is {'not a string' if key in record else 'missing'}")
    kernel_id, target, task = (record[key].strip().lower() for key in ("id", "target", "task"))
    for key, value, known in (("target", target, TARGETS), ("task", task, TASKS)):
        if value not in known:
            raise ValueError(f"unknown {key} {value[:40]!r}; choose from {', '.join(known)}")
    # Half of a surrogate pair, which a cut-off generation can leave, cannot be written to a file.
    return Prediction(number, kernel_id, target, task, record["completion"].encode(errors="replace").decode())


def read_predictions(path: Path) -> list[Prediction]:
    if path.stat().st_size > MAX_FILE_BYTES:
        raise WarpmillError(f"{path} is larger than the limit of {MAX_FILE_BYTES >> 30} GB; split it")
    data = path.read_bytes()
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        data = data.decode("utf-16", errors="replace").encode()
    predictions = []
    for number, line in enumerate(data.splitlines(), 1):
        try:
            # Files that were joined together can have a byte order mark on any line.
            if text := line.decode("utf-8-sig").strip().rstrip("\x1a"):
                predictions.append(_parse(number, text))
        except UnicodeDecodeError:
            raise WarpmillError(f"{path}, line {number}: not UTF-8") from None
        except ValueError as error:
            raise WarpmillError(f"{path}, line {number}: {error}") from None
    if not predictions:
        raise WarpmillError(f"{path} holds no answers")
    return predictions
