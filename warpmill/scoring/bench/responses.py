"""Reading a server's response: whether it is an answer at all, and whether a limit cut it off."""

import json
import re
from typing import NamedTuple

from warpmill.scoring.replies.messages import text_of

# Servers word their finish reasons differently. Any that is not listed means that the model ended by itself, as `stop`,
# `eos_token`, `end_turn` and `tool_calls` do. So does a refusal: that is the model's answer, and it fails.
_CUT_OFF = ("length", "max_tokens", "model_length", "model_context_window_exceeded", "repetition")
_SERVER_FAILED = re.compile(r"error|abort|cancel|fail|time_?out|insufficient|load\b")


class Reply(NamedTuple):
    completion: str
    # Whether the server stopped it at a limit of tokens.
    truncated: bool


class NoAnswerError(Exception):
    """The server responded, but not with the model's answer. The message says why."""


def reply_in(body: bytes) -> Reply:
    """Read the body of a response from `/chat/completions` or `/completions`. Raise NoAnswerError if it has no answer.

    A server that breaks off a generation may still send status 200, with the text so far.
    """
    try:
        response = json.loads(body)
        choice = (response.get("choices") or [{}])[0]
        error, ending = response.get("error") or choice.get("error"), str(choice.get("finish_reason") or "").lower()
    except (ValueError, RecursionError, AttributeError, LookupError, TypeError):
        raise NoAnswerError("its reply is no completion") from None
    if error:
        raise NoAnswerError(f"it reported an error: {error}")
    if _SERVER_FAILED.search(ending):
        raise NoAnswerError(f"it broke off with the finish reason {ending!r}")
    text = text_of(choice)
    # Some proxies give no finish reason, so only a reply that lacks both is refused.
    if not (text or ending):
        raise NoAnswerError("its reply is no completion")
    return Reply(text, ending in _CUT_OFF)
