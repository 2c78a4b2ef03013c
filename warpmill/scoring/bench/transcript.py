"""The transcript: the file that keeps a model's replies as they arrive, so that no question is asked twice."""

import json
import re
from dataclasses import asdict
from pathlib import Path

from warpmill.errors import WarpmillError
from warpmill.scoring.bench.asking import Sampling, Server
from warpmill.scoring.bench.questions import KEY_NAMES, BenchQuestion, hash_of
from warpmill.scoring.bench.responses import Reply
from warpmill.scoring.replies.messages import text_of
from warpmill.system.text import read_json_text

# Every line of a transcript starts so, even one that was cut short.
_LINE_START = '{"id": "'


def usual_path(server: Server, set_hash: str) -> Path:
    """Name the transcript. Each server gets its own, since two may give one name to different models."""
    name = re.sub(r"[^\w.]+", "-", server.sampling.model, flags=re.ASCII)[-60:]
    return Path(f"bench-{name}-{hash_of([set_hash, server.base_url.rstrip('/'), str(server.sampling)])[:8]}.jsonl")


class Transcript:
    """One model's replies to one set. A file with those of another, or of other sampling settings, is refused."""

    def __init__(self, path: Path, set_hash: str, sampling: Sampling) -> None:
        self.path, self._asked = path, {"set_hash": set_hash, **asdict(sampling)}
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
