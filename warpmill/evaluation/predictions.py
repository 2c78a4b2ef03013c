"""Reading a file of a model's answers."""

import json
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, BaseModel, ConfigDict, StringConstraints, ValidationError

from warpmill.errors import WarpmillError
from warpmill.prompts import task_named
from warpmill.targets import target_named
from warpmill.text import BOM, plain, read_json_text

MAX_FILE_BYTES = 2 << 30
# Files that were joined together can have a byte order mark, or DOS's end mark, on any line.
_PADDING = f" \t\x1a{BOM}"
_COMPLAINTS = {"missing": "is missing", "string_type": "is not a string"}
_Key = Annotated[str, StringConstraints(strip_whitespace=True, to_lower=True)]


class Prediction(BaseModel):
    model_config = ConfigDict(frozen=True, strict=True)

    line: int
    id: _Key
    target: Annotated[_Key, AfterValidator(lambda name: target_named(name).name)]
    task: Annotated[_Key, AfterValidator(task_named)]
    # Half of a surrogate pair, which a cut-off generation can leave, cannot be written to a file.
    completion: Annotated[str, AfterValidator(lambda text: text.encode(errors="replace").decode())]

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
    try:
        return Prediction.model_validate(record | {"line": number})
    except ValidationError as invalid:
        first = invalid.errors()[0]
        complaint = f"`{first['loc'][0]}` {_COMPLAINTS.get(first['type'], 'is not valid text')}"
        raise ValueError(first.get("ctx", {}).get("error", complaint)) from None


def read_predictions(path: Path) -> list[Prediction]:
    if path.stat().st_size > MAX_FILE_BYTES:
        raise WarpmillError(f"{path} is larger than the limit of {MAX_FILE_BYTES >> 30} GB; split it")
    predictions = []
    for number, line in enumerate(plain(read_json_text(path)).split("\n"), 1):
        try:
            if text := line.strip(_PADDING):
                predictions.append(_parse(number, text))
        except ValueError as error:
            raise WarpmillError(f"{path}, line {number}: {error}") from None
    if not predictions:
        raise WarpmillError(f"{path} holds no answers")
    return predictions
