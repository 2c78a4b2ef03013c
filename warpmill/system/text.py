"""Reading text as people save it, and as compilers print it."""

import json
import re
from io import StringIO
from pathlib import Path

from warpmill.errors import WarpmillError

BOM = "\ufeff"


def read_json_text(path: Path) -> str:
    """Read a file in any encoding that JSON has: UTF-8, or the UTF-16 that PowerShell writes."""
    data = path.read_bytes()
    try:
        return data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise WarpmillError(f"{path}, line {line}: not UTF-8") from None


def plain(text: str) -> str:
    """Remove a byte order mark, and make the line ends Unix's."""
    return StringIO(text.removeprefix(BOM), newline=None).read()


def headline(message: str) -> str:
    """Pick a message's most telling line: a compiler's first error, or what follows Warp's quoted source."""
    if match := re.search(r"\berror(?: #\S+)?: (.*)", message):
        return match[1][:300]
    quoted = message.rpartition("\n;")[2]
    return quoted.partition("\n")[0][:300]
