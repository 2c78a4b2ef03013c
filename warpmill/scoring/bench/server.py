"""Asking an OpenAI-compatible server."""

import asyncio
import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import openai

from warpmill.errors import UsageError
from warpmill.scoring.bench.questions import BenchQuestion
from warpmill.scoring.predictions import text_of
from warpmill.system.settings import split_url

_RETRIES = 4
# After this many failures without one answer, the other questions are not sent.
_PATIENCE = 16
# These do not depend on the question.
_HOPELESS = (openai.APIConnectionError, openai.AuthenticationError, openai.PermissionDeniedError, openai.NotFoundError)


@dataclass(frozen=True, kw_only=True)
class Sampling:
    """All of a request, besides the prompt, that decides its answer."""

    model: str
    chat: bool
    temperature: float
    max_tokens: int | None


class Reply(NamedTuple):
    completion: str
    # Whether the server stopped it at a limit of tokens.
    truncated: bool


class Server:
    def __init__(self, base_url: str, sampling: Sampling, concurrency: int, seconds: float) -> None:
        parts = split_url(base_url, "server", ("http", "https"))
        if not parts.hostname or parts.username or parts.password or parts.query or not base_url.isprintable():
            raise UsageError(
                "--base-url is a host and a path, as in http://127.0.0.1:8000/v1; a key goes in OPENAI_API_KEY"
            )
        # The client insists on a key, and local servers want none.
        self._key = os.environ.get("OPENAI_API_KEY", "").strip()
        if not (self._key.isascii() and self._key.isprintable()):
            raise UsageError("OPENAI_API_KEY holds characters that no key has")
        self.base_url, self.sampling, self._concurrency, self._seconds = base_url, sampling, concurrency, seconds

    async def _reply(self, client: openai.AsyncOpenAI, prompt: str) -> Reply:
        sampling = self.sampling
        options: dict[str, Any] = {"model": sampling.model, "temperature": sampling.temperature}
        if sampling.chat:
            options |= {"max_completion_tokens": sampling.max_tokens} if sampling.max_tokens else {}
            chat = await client.chat.completions.create(messages=[{"role": "user", "content": prompt}], **options)
            text, ending = chat.choices[0].message.content, chat.choices[0].finish_reason
        else:
            # Left out, the limit is 16 tokens. Null asks for the rest of the context.
            options |= {"prompt": prompt, "max_tokens": sampling.max_tokens}
            # The client has deprecated its method for this path, which servers of base models still need.
            plain = await client.post("/completions", body=options, cast_to=openai.types.Completion)
            text, ending = plain.choices[0].text, plain.choices[0].finish_reason
        return Reply(text_of(text), ending == "length")

    def _why(self, error: Exception) -> str:
        said = (
            f"{error} {error.__cause__ or ''}" if isinstance(error, openai.APIError) else "its reply is no completion"
        )
        # Some servers quote the key that they refuse.
        return " ".join((said.replace(self._key, "***") if self._key else said).split())[:300]

    def ask(self, questions: Sequence[BenchQuestion], on_reply: Callable[[BenchQuestion, Reply], None]) -> list[str]:
        """Returns what went wrong, once for each question that was sent in vain."""
        faults: list[str] = []
        answered, hopeless = False, False

        async def work_through(client: openai.AsyncOpenAI, waiting: Iterator[BenchQuestion]) -> None:
            nonlocal answered, hopeless
            for question in waiting:
                if hopeless or (not answered and len(faults) >= _PATIENCE):
                    return
                try:
                    reply = await self._reply(client, question.prompt)
                except (openai.APIError, AttributeError, LookupError, TypeError, ValueError) as error:
                    faults.append(self._why(error))
                    hopeless |= isinstance(error, _HOPELESS) and not isinstance(error, openai.APITimeoutError)
                else:
                    answered, hopeless = True, False
                    on_reply(question, reply)

        async def ask_all() -> None:
            waiting, key = iter(questions), self._key or "none"
            client = openai.AsyncOpenAI(
                base_url=self.base_url, api_key=key, timeout=self._seconds, max_retries=_RETRIES
            )
            async with client:
                await asyncio.gather(*(work_through(client, waiting) for _ in range(self._concurrency)))

        asyncio.run(ask_all())
        return faults
