"""Reading and validating a model's predictions, which come from a caller or from a JSON Lines file."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, StringConstraints, ValidationError

from warpmill.errors import UsageError, WarpmillError
from warpmill.prompts import task_named
from warpmill.records.targets import target_named
from warpmill.system.text import BOM, plain, read_json_text

MAX_FILE_BYTES = 2 << 30
# Files that were joined together can have a byte order mark, or DOS's end mark, on any line.
_PADDING = f" \t\x1a{BOM}"
_COMPLAINTS = {"missing": "is missing", "string_type": "is not a string"}
_Key = Annotated[str, StringConstraints(strip_whitespace=True, to_lower=True)]


def text_of(completion: object) -> str:
    """Return the text of a plain completion, or of a chat's last reply. Anything else gives an empty string."""
    parts = completion if isinstance(completion, list | tuple) else [completion]
    messages = [part for part in parts if isinstance(part, Mapping) and part.get("role", "assistant") == "assistant"]
    content = messages[-1].get("content") if messages else completion
    if isinstance(content, list):
        texts = (part.get("text") for part in content if isinstance(part, Mapping))
        content = "".join(text for text in texts if isinstance(text, str))
    # Half of a surrogate pair, which a cut-off generation can leave, cannot be written to a file.
    return content.encode(errors="replace").decode() if isinstance(content, str) else ""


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
