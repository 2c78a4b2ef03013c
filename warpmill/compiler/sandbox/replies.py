"""The replies of a compiler process in the sandbox. They are JSON, since unpickling one could run its code outside."""

from functools import cache
from typing import Any, Literal

from pydantic import ConfigDict, TypeAdapter

from warpmill.compiler.protocol import Aborted, Request, Stage

MAX_REPLY_BYTES = 256 << 20
_BYTES_AS_HEX = ConfigDict(ser_json_bytes="hex", val_json_bytes="hex")


@cache
def _adapter(answer_type: Any) -> TypeAdapter[Any]:
    """An answer is wrapped in a list, which tells it from the other two kinds of reply."""
    return TypeAdapter(tuple[answer_type] | Aborted | Literal[Stage.RUN], config=_BYTES_AS_HEX)


def encode(request: Request[Any, Any], reply: object) -> bytes:
    return _adapter(request.answer_type).dump_json(reply if isinstance(reply, Aborted | Stage) else (reply,))


def decode(request: Request[Any, Any], data: bytes) -> Any:
    """Raises ValueError unless the data is a reply to this kind of request."""
    reply = _adapter(request.answer_type).validate_json(data)
    return reply[0] if isinstance(reply, tuple) else reply
