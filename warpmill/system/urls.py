"""Checking a server's URL. One that cannot be read is never quoted, since nobody knows where its password ends."""

from urllib.parse import SplitResult, urlsplit

from warpmill.errors import UsageError

ESCAPES = "in a password, write @ / ? # as %40 %2F %3F %23"


def split_url(url: str, role: str, schemes: tuple[str, ...]) -> SplitResult:
    try:
        url.encode()
        parts = urlsplit(url)
        _ = parts.port
    except ValueError:
        raise UsageError(f"bad {role} URL: its host or port cannot be read; {ESCAPES}") from None
    if parts.scheme not in schemes:
        raise UsageError(f"bad {role} URL: it must start with {' or '.join(f'{s}://' for s in schemes)}")
    return parts
