"""Reading and validating a model's predictions, which come from a caller or from a JSON Lines file."""

import json
from collections.abc import Iterable, Iterator, Mapping
from io import TextIOWrapper
from itertools import count
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, StringConstraints, ValidationError

from warpmill.errors import UsageError, WarpmillError
from warpmill.prompts import task_named
from warpmill.records.targets import target_named
from warpmill.scoring.replies.messages import text_of
from warpmill.system.text import BOM

MAX_LINE_CHARACTERS = 100_000_000
# Files that were joined together can have a byte order mark, or DOS's end mark, on any line.
_PADDING = f" \t\x1a{BOM}"
_COMPLAINTS = {"missing": "is missing", "string_type": "is not a string"}
_Key = Annotated[str, StringConstraints(strip_whitespace=True, to_lower=True)]


class Prediction(BaseModel):
    """A model's whole completion for one question, before its code is extracted."""

    model_config = ConfigDict(frozen=True, strict=True)

    line: int
    id: _Key
    target: Annotated[_Key, AfterValidator(lambda name: target_named(name).name)]
    task: Annotated[_Key, AfterValidator(task_named)]
    completion: Annotated[str, BeforeValidator(text_of)]

    @property
    def key(self) -> tuple[str, str]:
        return self.id, self.target

    @property
    def question(self) -> tuple[str, str, str]:
        return self.id, self.target, self.task


def prediction_of(record: object, line: int) -> Prediction:
    if not isinstance(record, Mapping):
        raise UsageError("not an object with id, target, task and completion")
    try:
        return Prediction.model_validate({**record, "line": line})
    except ValidationError as invalid:
        first = invalid.errors()[0]
        complaint = f"`{first['loc'][0]}` {_COMPLAINTS.get(first['type'], 'is not valid text')}"
        raise UsageError(str(first.get("ctx", {}).get("error", complaint))) from None


def predictions_of(answers: Iterable[object]) -> list[Prediction]:
    """Validate a caller's answers. An error names the answer by its position."""
    predictions = []
    for position, answer in enumerate(answers):
        try:
            predictions.append(prediction_of(answer, position))
        except UsageError as error:
            raise UsageError(f"answer {position}: {error}") from None
    return predictions


def _parse(line: str) -> object:
    try:
        return json.loads(line)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"not JSON ({getattr(error, 'msg', error)}); each line must hold one whole object") from None


def _read_line(file: TextIOWrapper) -> str:
    try:
        line = file.readline(MAX_LINE_CHARACTERS + 1)
        # The file is decoded ahead of this line, so bad bytes were let through as surrogates, which fail here.
        line.encode()
    except UnicodeError:
        raise ValueError("not UTF-8") from None
    if len(line) > MAX_LINE_CHARACTERS:
        raise ValueError(f"longer than the limit of {MAX_LINE_CHARACTERS:,} characters")
    return line


def read_predictions(path: Path) -> Iterator[Prediction]:
    """Read a file or a pipe, one line at a time. It may be UTF-8, or the UTF-16 that PowerShell writes."""
    is_empty = True
    with path.open("rb") as data:
        file = TextIOWrapper(data, json.detect_encoding(data.peek(4)[:4]), errors="surrogateescape")
        for number in count(1):
            try:
                if not (line := _read_line(file)):
                    break
                if text := line.strip(_PADDING + "\n"):
                    is_empty = False
                    yield prediction_of(_parse(text), number)
            except ValueError as error:
                raise WarpmillError(f"{path}, line {number}: {error}") from None
    if is_empty:
        raise WarpmillError(f"{path} holds no answers")
