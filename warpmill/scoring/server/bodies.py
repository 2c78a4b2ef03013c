"""Reading and writing the JSON of requests and replies."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from fastapi.responses import JSONResponse


class AsciiJson(JSONResponse):
    """A reply that can quote any text, even half of a surrogate pair, which a cut-off generation can leave."""

    def render(self, content: Any) -> bytes:
        return json.dumps(content).encode()


def complaint_of(errors: Sequence[Mapping[str, Any]]) -> str:
    """Say in one line what pydantic found wrong. Its own report would repeat the whole input."""
    first = errors[0]
    if first["type"] == "json_invalid":
        return f"the body is not JSON ({first['ctx']['error']})"
    place = ".".join(str(part)[:40] for part in first["loc"] if part != "body")
    return f"{f'`{place}`' if place else 'the body'}: {first['msg'].removeprefix('Value error, ')[:300]}"
