"""Counting tokens with a model's own tokenizer."""

from collections.abc import Callable
from pathlib import Path

from warpmill.errors import UsageError, WarpmillError
from warpmill.system.text import read_json_text


def token_counter(name_or_path: str) -> Callable[[str], int]:
    try:
        from tokenizers import Tokenizer
    except ImportError:
        raise WarpmillError('--tokenizer needs the `tokens` extra: pip install ".[tokens]" in the checkout') from None
    path = Path(name_or_path).expanduser()
    file = path / "tokenizer.json" if path.is_dir() else path
    if not file.exists() and (
        path.exists() or path.is_absolute() or name_or_path.startswith(".") or path.suffix == ".json"
    ):
        raise UsageError(f"there is no tokenizer at {file}")
    try:
        if file.exists():
            tokenizer = Tokenizer.from_str(read_json_text(file))
        else:
            tokenizer = Tokenizer.from_pretrained(name_or_path)
    except Exception as error:
        # The library raises plain Exception.
        reason = str(error).strip().partition("\n")[0]
        raise WarpmillError(f"cannot load the tokenizer {name_or_path}: {reason}") from None
    # Some tokenizers come set to cut or pad, which would falsify the count. Release 1.0 changed how that is undone.
    if hasattr(tokenizer, "compile"):
        tokenizer.truncation = tokenizer.padding = None
        tokenizer = tokenizer.compile()
    else:
        tokenizer.no_truncation()
        tokenizer.no_padding()
    return lambda text: len(tokenizer.encode(text).ids)
