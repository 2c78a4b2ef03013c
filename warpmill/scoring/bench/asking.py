"""Asking an OpenAI-compatible server the benchmark's questions."""

import asyncio
import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import openai

from warpmill.errors import UsageError
from warpmill.scoring.bench.questions import BenchQuestion
from warpmill.scoring.bench.responses import NoAnswerError, Reply, reply_in
from warpmill.system.settings import split_url

_RETRIES = 4
# After so many, the other questions are not sent.
_MOST_FAILURES_IN_A_ROW = 16
# Errors that any other question would meet too.
_HOPELESS = (openai.APIConnectionError, openai.AuthenticationError, openai.PermissionDeniedError, openai.NotFoundError)


@dataclass(frozen=True, kw_only=True)
class Sampling:
    """The settings of a request that, with the prompt, decide its answer."""

    model: str
    chat: bool
    temperature: float
    max_tokens: int | None


class Server:
    """A client of the server that runs the model."""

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
        self._limit_name = "max_tokens"

    async def _chat(self, client: openai.AsyncOpenAI, body: dict[str, object]) -> bytes:
        """Ask for a chat's reply. Ollama and TGI know only `max_tokens`, which OpenAI's reasoning models refuse."""
        limit, name = self.sampling.max_tokens, self._limit_name
        try:
            return await client.post("/chat/completions", body=body | ({name: limit} if limit else {}), cast_to=bytes)
        except openai.BadRequestError as error:
            if (name, error.param, error.code) != ("max_tokens", "max_tokens", "unsupported_parameter"):
                raise
        self._limit_name = "max_completion_tokens"
        return await self._chat(client, body)

    async def _reply(self, client: openai.AsyncOpenAI, prompt: str) -> Reply:
        body: dict[str, object] = {"model": self.sampling.model, "temperature": self.sampling.temperature}
        if self.sampling.chat:
            return reply_in(await self._chat(client, body | {"messages": [{"role": "user", "content": prompt}]}))
        # Left out, the limit is 16 tokens. Null asks for the rest of the context.
        body |= {"prompt": prompt, "max_tokens": self.sampling.max_tokens}
        return reply_in(await client.post("/completions", body=body, cast_to=bytes))

    def _describe(self, error: Exception) -> str:
        said = f"{error} {error.__cause__ or ''}"
        # Some servers quote the key that they refuse.
        return " ".join((said.replace(self._key, "***") if self._key else said).split())[:300]

    def ask(self, questions: Sequence[BenchQuestion], on_reply: Callable[[BenchQuestion, Reply], None]) -> list[str]:
        """Ask the questions, and call `on_reply` as each reply comes. Return an error for each request that failed."""
        faults: list[str] = []
        in_a_row, hopeless = 0, False

        async def work_through(client: openai.AsyncOpenAI, waiting: Iterator[BenchQuestion]) -> None:
            nonlocal in_a_row, hopeless
            for question in waiting:
                if hopeless or in_a_row >= _MOST_FAILURES_IN_A_ROW:
                    return
                try:
                    reply = await self._reply(client, question.prompt)
                except (openai.APIError, NoAnswerError) as error:
                    faults.append(self._describe(error))
                    in_a_row += 1
                    hopeless |= isinstance(error, _HOPELESS) and not isinstance(error, openai.APITimeoutError)
                else:
                    in_a_row, hopeless = 0, False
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
