"""Reading the broker's URL once, since redis-py, kombu and Flower would each read it in their own way."""

import re
import ssl
from typing import Annotated, Any, Literal
from urllib.parse import parse_qsl, quote, unquote

from pydantic import BaseModel, BeforeValidator, ConfigDict, DirectoryPath, Field, FilePath, ValidationError

from warpmill.errors import UsageError
from warpmill.system.settings import ESCAPES, split_url

# On every key and channel, so that other Celery applications can share the Redis and use the same names for queues.
KEY_PREFIX = "warpmill:"
_Seconds = Annotated[float, Field(gt=0, le=3600)]
_Demand = Annotated[
    Literal["none", "optional", "required"], BeforeValidator(lambda text: text.lower().removeprefix("cert_"))
]


class _Options(BaseModel):
    """The options that a URL may have, under redis-py's names."""

    model_config = ConfigDict(extra="forbid")

    username: str | None = None
    password: str | None = Field(None, repr=False)
    db: int = Field(0, ge=0)
    protocol: int | None = Field(None, ge=2, le=3)
    socket_timeout: _Seconds = 5.0
    socket_connect_timeout: _Seconds = 5.0
    socket_keepalive: bool = True
    retry_on_timeout: bool | None = None
    health_check_interval: int | None = Field(None, ge=0)
    max_connections: int | None = Field(None, ge=1)
    client_name: str | None = None
    # Left to itself, Celery would accept any certificate.
    ssl_cert_reqs: _Demand = "required"
    ssl_check_hostname: bool = True
    ssl_ca_certs: FilePath | None = None
    ssl_ca_path: DirectoryPath | None = None
    ssl_certfile: FilePath | None = None
    ssl_keyfile: FilePath | None = None
    ssl_password: str | None = Field(None, repr=False)


def _options(given: dict[str, str]) -> _Options:
    try:
        return _Options.model_validate(given)
    except ValidationError as error:
        name, why = error.errors()[0]["loc"][0], error.errors()[0]["msg"].lower()
        if name not in _Options.model_fields:
            why = f"there is no such option; choose from {', '.join(_Options.model_fields)}"
        raise UsageError(f"bad broker URL: {name!r:.40}: {why}") from None


class Broker:
    def __init__(self, url: str) -> None:
        parts = split_url(url.strip(), "broker", ("redis", "rediss"))
        if "@" in parts.path + parts.fragment + parts.query.partition("=")[0]:
            raise UsageError(f"bad broker URL: {ESCAPES}")
        if not re.fullmatch(r"/?[0-9]*", parts.path):
            raise UsageError("bad broker URL: the path must be a database number")
        given = dict(parse_qsl(parts.query))
        login = {name: unquote(text) for name in ("username", "password") if (text := getattr(parts, name))}
        options = _options({"db": parts.path[1:] or "0"} | given | login).model_dump(mode="json", exclude_none=True)
        tls = {name: options.pop(name) for name in list(options) if name.startswith("ssl_")}
        if parts.scheme == "redis" and (stray := tls.keys() & given.keys()):
            raise UsageError(f"bad broker URL: {min(stray)} needs rediss://")
        tls["ssl_check_hostname"] &= tls["ssl_cert_reqs"] != "none"
        tls["ssl_cert_reqs"] = ssl.VerifyMode[f"CERT_{tls['ssl_cert_reqs'].upper()}"]
        self.tls: dict[str, Any] = tls if parts.scheme == "rediss" else {}

        host, port = parts.hostname or "localhost", parts.port or 6379
        self.redis_arguments: dict[str, Any] = {
            "host": host,
            "port": port,
            "ssl": bool(self.tls),
            **self.tls,
            **options,
        }
        user, password = (quote(options.pop(name, ""), safe="") for name in ("username", "password"))
        address = f"{f'[{host}]' if ':' in host else host}:{port}/{options.pop('db')}"
        self.label = f"{parts.scheme}://{address}"
        self.plain_url = f"{parts.scheme}://{user}:{password}@{address}" if user or password else self.label
        self.transport_options: dict[str, Any] = {**options, "global_keyprefix": KEY_PREFIX}
