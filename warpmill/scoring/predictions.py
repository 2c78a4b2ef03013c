"""Reading and validating a model's predictions, which come from a caller or from a JSON Lines file."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, StringConstraints, ValidationError

from warpmill.errors import UsageError, WarpmillError
from warpmill.prompts import task_named
from warpmill.records.targets import target_named
from warpmill.scoring.replies.messages import text_of
from warpmill.system.text import BOM, plain, read_json_text

MAX_FILE_BYTES = 2 << 30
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


def _parse(line: str) -> object:
    try:
        return json.loads(line)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"not JSON ({getattr(error, 'msg', error)}); each line must hold one whole object") from None


def read_predictions(path: Path) -> list[Prediction]:
    if path.stat().st_size > MAX_FILE_BYTES:
        raise WarpmillError(f"{path} is larger than the limit of {MAX_FILE_BYTES >> 30} GB; split it")
    predictions = []
    for number, line in enumerate(plain(read_json_text(path)).split("\n"), 1):
        try:
            if text := line.strip(_PADDING):
                predictions.append(prediction_of(_parse(text), number))
        except ValueError as error:
            raise WarpmillError(f"{path}, line {number}: {error}") from None
    if not predictions:
        raise WarpmillError(f"{path} holds no answers")
    return predictions
