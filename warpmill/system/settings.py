"""Reading the settings from WARPMILL_* variables, and checking the servers' URLs among them."""

from ipaddress import ip_address
from pathlib import Path
from tempfile import gettempdir
from typing import Annotated
from urllib.parse import SplitResult, urlsplit

from pydantic import AfterValidator, Field, ValidationError
from pydantic_settings import BaseSettings, SettingsConfigDict

from warpmill.errors import UsageError

# In seconds, about 23 days. A longer timeout would overflow poll(2), so it is cut to this, as is `inf`.
_LONGEST_WAIT = 2e6


class Settings(BaseSettings):
    """Each field is read from WARPMILL_ and its name in capitals. docs/commands.md describes them."""

    model_config = SettingsConfigDict(env_prefix="WARPMILL_", env_ignore_empty=True, hide_input_in_errors=True)

    database_url: str = Field("warpmill.db", repr=False)
    broker_url: str | None = Field(None, repr=False)
    scratch_dir: Path = Field(default_factory=lambda: Path(gettempdir()))
    # Seconds that the compiler process may take for one kernel, one module or one file.
    kernel_timeout: Annotated[float, Field(gt=0), AfterValidator(lambda seconds: min(seconds, _LONGEST_WAIT))] = 120.0
    memory_limit_mb: int = Field(4096, ge=512, le=2**40)
    # Compile checks as Warp does by default, which is several times slower.
    optimize: bool = False
    log_json: bool = False
    flower_auth: str | None = Field(None, repr=False)
    serve_token: str | None = Field(None, repr=False)

    @property
    def broker(self) -> str:
        if self.broker_url is None:
            raise UsageError("no broker: give --broker or WARPMILL_BROKER_URL, such as redis://127.0.0.1:6379/0")
        return self.broker_url


def load_settings(**given: object) -> Settings:
    """Read the settings from the environment. Given values that are not None override it."""
    try:
        return Settings(**{key: value for key, value in given.items() if value is not None})  # type: ignore[arg-type]
    except ValidationError as error:
        first = error.errors()[0]
        raise UsageError(f"WARPMILL_{str(first['loc'][0]).upper()}: {first['msg'].lower()}") from None


def is_loopback(address: str) -> bool:
    try:
        return ip_address(address).is_loopback
    except ValueError:
        return address == "localhost"


ESCAPES = "in a password, write @ / ? # as %40 %2F %3F %23"


def split_url(url: str, role: str, schemes: tuple[str, ...]) -> SplitResult:
    """Split a server's URL. An error never quotes one that cannot be read, since its password could end anywhere."""
    try:
        url.encode()
        parts = urlsplit(url)
        _ = parts.port
    except ValueError:
        raise UsageError(f"bad {role} URL: its host or port cannot be read; {ESCAPES}") from None
    if parts.scheme not in schemes:
        raise UsageError(f"bad {role} URL: it must start with {' or '.join(f'{s}://' for s in schemes)}")
    return parts
