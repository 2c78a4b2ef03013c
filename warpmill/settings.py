"""Settings, from WARPMILL_* variables, and the checking and masking of server URLs."""

import re
from pathlib import Path
from tempfile import gettempdir
from urllib.parse import urlsplit

from pydantic import Field, ValidationError
from pydantic_settings import BaseSettings, SettingsConfigDict

from warpmill.errors import UsageError

_PASSWORDS = re.compile(r"(://[^:/\s]*:)\S*(@)|([?&\s]password=)[^&\s]*()")


def masked(text: str) -> str:
    """The text, with the password of any URL in it hidden."""
    return _PASSWORDS.sub(lambda match: f"{match[1] or match[3]}***{match[2] or ''}", text)


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="WARPMILL_", env_ignore_empty=True, hide_input_in_errors=True)

    database_url: str = Field("warpmill.db", repr=False)
    broker_url: str | None = Field(None, repr=False)
    scratch_dir: Path = Field(default_factory=lambda: Path(gettempdir()))
    # Seconds that the compiler process may take over one answer.
    kernel_timeout: float = Field(120.0, gt=0)
    memory_limit_mb: int = Field(4096, ge=512)
    # Compile checks as Warp does by default, which is several times slower.
    optimize: bool = False
    log_json: bool = False
    flower_auth: str | None = Field(None, repr=False)

    @property
    def broker(self) -> str:
        if self.broker_url is None:
            raise UsageError("no broker: give --broker or WARPMILL_BROKER_URL, such as redis://127.0.0.1:6379/0")
        check_url(self.broker_url, "broker", ("redis", "rediss"))
        if not re.fullmatch(r"/?\d*", urlsplit(self.broker_url).path):
            raise UsageError(f"bad broker URL {masked(self.broker_url)}: the path must be a database number")
        return self.broker_url


def check_url(url: str, role: str, schemes: tuple[str, ...]) -> None:
    try:
        parts = urlsplit(url)
        _ = parts.port
    except ValueError:
        raise UsageError(f"bad {role} URL {masked(url)}: its host or port cannot be read") from None
    if parts.scheme not in schemes:
        raise UsageError(f"bad {role} URL {masked(url)}: it must start with {' or '.join(f'{s}://' for s in schemes)}")


def load_settings(**given: object) -> Settings:
    """Values that are not None take the place of the environment's."""
    try:
        return Settings(**{key: value for key, value in given.items() if value is not None})  # type: ignore[arg-type]
    except ValidationError as error:
        first = error.errors()[0]
        raise UsageError(f"WARPMILL_{str(first['loc'][0]).upper()}: {first['msg'].lower()}") from None
