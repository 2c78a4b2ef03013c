"""A temporary SQLite file that holds `eval`'s answers and results, so that memory does not have to."""

import json
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from warpmill.errors import WarpmillError
from warpmill.system.scratch import Scratch

# Nothing has to survive a crash, so there is no journal and no waiting for the disk.
_SETUP = """
PRAGMA journal_mode = OFF;
PRAGMA synchronous = OFF;
CREATE TABLE answers (line INTEGER PRIMARY KEY, question INTEGER, completion TEXT);
CREATE INDEX by_question ON answers (question);
CREATE TABLE results (line INTEGER PRIMARY KEY, result TEXT);
"""


class Spool:
    """Gives answers back by question, and results in the order of their lines. Only one thread may use it."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection
        connection.executescript(_SETUP)

    def add_answer(self, line: int, question: int, completion: str) -> None:
        self._connection.execute("INSERT INTO answers VALUES (?, ?, ?)", (line, question, completion))

    def answers_to(self, question: int) -> Iterable[tuple[int, str]]:
        """Give the line and the completion of each answer to the question."""
        return self._connection.execute("SELECT line, completion FROM answers WHERE question = ?", (question,))

    def add_result(self, line: int, result: dict[str, Any]) -> None:
        self._connection.execute("INSERT INTO results VALUES (?, ?)", (line, json.dumps(result)))

    def results(self) -> Iterator[dict[str, Any]]:
        return (json.loads(text) for (text,) in self._connection.execute("SELECT result FROM results ORDER BY line"))


@contextmanager
def open_spool(scratch_dir: Path) -> Iterator[Spool]:
    with closing(Scratch(scratch_dir)) as scratch:
        try:
            with closing(sqlite3.connect(scratch.path / "answers.db")) as connection:
                yield Spool(connection)
        except sqlite3.OperationalError as error:
            advice = "set WARPMILL_SCRATCH_DIR to a folder with room for them"
            raise WarpmillError(f"cannot keep the answers in {scratch_dir}: {error}; {advice}") from None
