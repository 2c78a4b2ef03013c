"""Logs on stderr, as text or as one JSON object a line, with passwords masked."""

import json
import logging
import re
from datetime import UTC, datetime

# At INFO these repeat what warpmill logs itself.
_CHATTY = ("alembic", "celery.app.trace", "celery.worker.strategy", "tornado.access")
# Libraries are given URLs whose passwords are escaped, and may quote them.
_IN_LOGIN = re.compile(r"(://[^:/\s]*:)\S*@")
_IN_OPTION = re.compile(r"([?&]\w*password=)[^&\s]*")


def without_passwords(text: str) -> str:
    """Mask the password of any URL in the text."""
    return _IN_LOGIN.sub(r"\1***@", _IN_OPTION.sub(r"\1***", text))


class _Formatter(logging.Formatter):
    def __init__(self, as_json: bool) -> None:
        super().__init__()
        self._as_json = as_json

    def format(self, record: logging.LogRecord) -> str:
        time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        message = without_passwords(super().format(record))
        if not self._as_json:
            return f"{time} {record.levelname} [{record.process}] {message}"
        fields = {"time": time, "level": record.levelname, "logger": record.name, "process": record.process}
        return json.dumps({**fields, "message": message})


def start_logging(as_json: bool) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter(as_json))
    logging.basicConfig(level=logging.INFO, handlers=[handler], force=True)
    logging.captureWarnings(True)
    for name in _CHATTY:
        logging.getLogger(name).setLevel(logging.WARNING)
