"""The server's limits, and its replies when it is too busy or cannot score."""

from fastapi import HTTPException

MAX_BODY_MB = 32
# For the bodies of all the requests that are open.
MAX_HELD_MB = 512
MAX_BODY_SECONDS = 60
MAX_ANSWERS = 1024
# These two are for OpenEnv's WebSockets.
MAX_SESSIONS = 1024
MAX_MESSAGE_MB = 4
_RETRY_AFTER = {"Retry-After": "2"}


def too_busy(reason: str) -> HTTPException:
    return HTTPException(429, f"{reason}; try again shortly", _RETRY_AFTER)


def unavailable(reason: str) -> HTTPException:
    return HTTPException(503, f"nothing was scored: {reason}", _RETRY_AFTER)
