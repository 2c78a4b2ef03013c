"""Asking an OpenAI-compatible server the benchmark's questions, and keeping its replies in a transcript."""

import asyncio
import json
import os
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, NamedTuple

import openai

from warpmill.errors import UsageError, WarpmillError
from warpmill.scoring.bench.questions import KEY_NAMES, SET_HASH, BenchQuestion, hash_of
from warpmill.scoring.replies.messages import text_of
from warpmill.system.settings import split_url
from warpmill.system.text import read_json_text

_RETRIES = 4
# After this many failures without one answer, the other questions are not sent.
_PATIENCE = 16
# Errors that any other question would meet too.
_HOPELESS = (openai.APIConnectionError, openai.AuthenticationError, openai.PermissionDeniedError, openai.NotFoundError)
# Every line of a transcript starts so, even one that was cut short.
_LINE_START = '{"id": "'


@dataclass(frozen=True, kw_only=True)
class Sampling:
    """The settings of a request that, with the prompt, decide its answer."""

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

    def _describe(self, error: Exception) -> str:
        said = (
            f"{error} {error.__cause__ or ''}" if isinstance(error, openai.APIError) else "its reply is no completion"
        )
        # Some servers quote the key that they refuse.
        return " ".join((said.replace(self._key, "***") if self._key else said).split())[:300]

    def ask(self, questions: Sequence[BenchQuestion], on_reply: Callable[[BenchQuestion, Reply], None]) -> list[str]:
        """Ask the questions, and call `on_reply` as each reply comes. Return an error for each request that failed."""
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
                    faults.append(self._describe(error))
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


def usual_path(server: Server) -> Path:
    """Name the transcript. Each server gets its own, since two may give one name to different models."""
    name = re.sub(r"[^\w.]+", "-", server.sampling.model, flags=re.ASCII)[-60:]
    return Path(f"bench-{name}-{hash_of([SET_HASH, server.base_url.rstrip('/'), str(server.sampling)])[:8]}.jsonl")


class Transcript:
    """The file that keeps a model's replies as they arrive, so that no question is asked twice."""

    def __init__(self, path: Path, sampling: Sampling) -> None:
        self.path, self._asked = path, {"set_hash": SET_HASH, **asdict(sampling)}
        self._replies: dict[tuple[str, ...], Reply] = {}
        if path.exists() and not path.is_file():
            raise WarpmillError(f"{path} is not a plain file; give another --answers")
        lines = read_json_text(path).split("\n") if path.exists() else []
        kept = [line.strip() + "\n" for number, line in enumerate(lines, 1) if self._load_line(line.strip(), number)]
        # Rewrite it as whole lines of UTF-8, whatever an editor or a kill has left, so that lines can be appended.
        tidied = path.with_name(f"{path.name}.partial")
        tidied.write_text("".join(kept), encoding="utf-8")
        tidied.replace(path)

    def _load_line(self, line: str, number: int) -> bool:
        """Load the line's reply. Return False if the line is blank or was cut short."""
        try:
            record = json.loads(line)
            differing = [name for name, value in self._asked.items() if record[name] != value]
            self._replies[tuple(record[name] for name in KEY_NAMES)] = Reply(
                text_of(record["completion"]), record["truncated"] is True
            )
        except (ValueError, RecursionError, LookupError, TypeError) as error:
            if isinstance(error, json.JSONDecodeError) and _LINE_START.startswith(line[: len(_LINE_START)]):
                return False
            raise WarpmillError(
                f"{self.path}, line {number}: `bench` did not write it; give another --answers"
            ) from None
        if differing:
            raise WarpmillError(f"{self.path} has answers for another {differing[0]}; give another --answers")
        return True

    def reply_to(self, question: BenchQuestion) -> Reply | None:
        return self._replies.get(question.key)

    def add(self, question: BenchQuestion, reply: Reply) -> None:
        record = question.named_key | reply._asdict() | self._asked | {"prompt": question.prompt}
        with self.path.open("a", encoding="utf-8") as file:
            print(json.dumps(record), file=file)
        self._replies[question.key] = reply
