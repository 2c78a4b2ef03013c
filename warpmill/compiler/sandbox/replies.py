"""Encodes a sandboxed compiler process's replies as JSON, since unpickling one could run its code outside."""

from functools import cache
from multiprocessing.connection import Connection
from typing import Any, Literal

from pydantic import ConfigDict, TypeAdapter

from warpmill.compiler.protocol import Aborted, Request, Stage

MALFORMED = object()
_MAX_BYTES = 256 << 20
_BYTES_AS_HEX = ConfigDict(ser_json_bytes="hex", val_json_bytes="hex")


@cache
def _adapter(answer_type: Any) -> TypeAdapter[Any]:
    """Make the validator of a request's replies. An answer is wrapped in a list, to tell it from Aborted or a Stage."""
    return TypeAdapter(tuple[answer_type] | Aborted | Literal[Stage.RUN], config=_BYTES_AS_HEX)


def encode(request: Request[Any, Any], reply: object) -> bytes:
    return _adapter(request.answer_type).dump_json(reply if isinstance(reply, Aborted | Stage) else (reply,))


def receive(request: Request[Any, Any], connection: Connection) -> Any:
    """Read the next reply. Return MALFORMED if it is too long, cut short, or no reply to this kind of request."""
    try:
        reply = _adapter(request.answer_type).validate_json(connection.recv_bytes(_MAX_BYTES))
    except ConnectionError:
        raise
    except (ValueError, OSError):
        return MALFORMED
    return reply[0] if isinstance(reply, tuple) else reply
