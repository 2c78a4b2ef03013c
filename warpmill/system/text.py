"""Text as people save it."""

import json
from io import StringIO
from pathlib import Path

from warpmill.errors import WarpmillError

BOM = "\ufeff"


def read_json_text(path: Path) -> str:
    """In any encoding that JSON has: UTF-8, or the UTF-16 that PowerShell writes."""
    data = path.read_bytes()
    try:
        return data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise WarpmillError(f"{path}, line {line}: not UTF-8") from None


def plain(text: str) -> str:
    """Without a byte order mark, and with Unix line ends."""
    return StringIO(text.removeprefix(BOM), newline=None).read()
