"""The file that keeps a model's answers as they arrive, so that none is asked for twice."""

import json
import re
from dataclasses import asdict
from pathlib import Path

from warpmill.errors import WarpmillError
from warpmill.scoring.bench.questions import SET_HASH, BenchQuestion, hash_of
from warpmill.scoring.bench.server import Reply, Sampling, Server
from warpmill.scoring.predictions import text_of
from warpmill.system.text import read_json_text

_KEY = ("id", "target", "task")
_LINE_START = '{"id": "'


def usual_path(server: Server) -> Path:
    """Another for each server, since two may give one name to different models."""
    name = re.sub(r"[^\w.]+", "-", server.sampling.model, flags=re.ASCII)[-60:]
    return Path(f"bench-{name}-{hash_of([SET_HASH, server.base_url.rstrip('/'), str(server.sampling)])[:8]}.jsonl")


class Transcript:
    def __init__(self, path: Path, sampling: Sampling) -> None:
        self.path, self._asked = path, {"set_hash": SET_HASH, **asdict(sampling)}
        self._replies: dict[tuple[str, ...], Reply] = {}
        if path.exists() and not path.is_file():
            raise WarpmillError(f"{path} is not a plain file; give another --answers")
        lines = read_json_text(path).split("\n") if path.exists() else []
        kept = [line.strip() + "\n" for number, line in enumerate(lines, 1) if self._take(line.strip(), number)]
        # Lines can be added only in the same encoding and after a whole one, whatever an editor or a kill has left.
        tidied = path.with_name(f"{path.name}.partial")
        tidied.write_text("".join(kept), encoding="utf-8")
        tidied.replace(path)

    def _take(self, line: str, number: int) -> bool:
        try:
            record = json.loads(line)
            differing = [name for name, value in self._asked.items() if record[name] != value]
            self._replies[tuple(record[name] for name in _KEY)] = Reply(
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
        record = (
            dict(zip(_KEY, question.key, strict=True)) | reply._asdict() | self._asked | {"prompt": question.prompt}
        )
        with self.path.open("a", encoding="utf-8") as file:
            print(json.dumps(record), file=file)
        self._replies[question.key] = reply
