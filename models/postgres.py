"""Connecting to Postgres: reading its URL, and following the writable server through a failover."""

import os
import re
from itertools import zip_longest
from typing import Any
from urllib.parse import parse_qsl, quote, unquote, urlencode

import psycopg
from psycopg.conninfo import conninfo_to_dict
from psycopg.types.array import ListBinaryDumper
from sqlalchemy import Engine, create_engine, event, exc
from sqlalchemy.engine.default import DefaultExecutionContext
from sqlalchemy.pool import ConnectionPoolEntry

from warpmill.errors import UsageError
from warpmill.system.settings import ESCAPES

# With these, a server that vanishes without closing its connections is given up after 35 seconds.
_DEFAULTS = {
    "connect_timeout": 5,
    "keepalives_idle": 20,
    "keepalives_interval": 5,
    "keepalives_count": 3,
    "tcp_user_timeout": 35_000,
}
# Behind PgBouncer, a prepared statement would stay on a connection that goes to someone else.
_NEEDS = {"prepare_threshold": None, "client_encoding": "utf8"}
_URL = re.compile(
    r".*?://(?:(?P<user>[^:/?]*)(?::(?P<password>[^@/?]*))?@)?(?P<hosts>[^/?]*)(?P<path>[^?]*)\??(?P<query>.*)", re.S
)


def _for_libpq(url: str) -> str:
    """Rewrite what SQLAlchemy's URLs allow and libpq's do not: unescaped characters, and `?host=A:1&host=B:2`."""
    parts = _URL.fullmatch(url)
    if parts is None or "@" in parts["hosts"] + parts["path"]:
        raise ValueError("the end of the password cannot be found")
    options = [(name, unquote(parts[name])) for name in ("user", "password") if parts[name]]
    options += parse_qsl(parts["query"], strict_parsing=True)
    hosts, listed = parts["hosts"], [value for name, value in options if name == "host"]
    if len(listed) > 1 or any(re.search(r"(^|,)[^:/]+:\d+(,|$)|\]", host) for host in listed):
        hosts = quote(",".join(listed), safe=",:[]")
        options = [(name, value) for name, value in options if name != "host"]
    return f"postgresql://{hosts}{quote(unquote(parts['path']))}?{urlencode(options, quote_via=quote)}"


def parameters_from(url: str) -> dict[str, str]:
    """Return libpq's connection parameters for a URL. Of several hosts, they choose the writable one by default."""
    try:
        given = {name: str(value) for name, value in conninfo_to_dict(_for_libpq(url)).items()}
    except (psycopg.Error, ValueError):
        # libpq's message would quote the URL.
        raise UsageError(f"bad database URL: a host or an option cannot be read; {ESCAPES}") from None
    ports = filter(None, given.get("port", "").split(","))
    if not all(port.isdecimal() and int(port) < 2**16 for port in ports):
        raise UsageError(f"bad database URL: a port cannot be read; {ESCAPES}")
    hosts = given.get("host", os.environ.get("PGHOST", "")) + given.get("hostaddr", "")
    if "," in hosts and "PGTARGETSESSIONATTRS" not in os.environ:
        given.setdefault("target_session_attrs", "read-write")
    return given


def label_of(parameters: dict[str, str]) -> str:
    """Return the URL for messages, which has no password and no options."""
    hosts, ports = (parameters.get(name, "").split(",") for name in ("host", "port"))
    addresses = [
        (f"[{host}]" if ":" in host else host) + (f":{port}" if port else "")
        for host, port in zip_longest(hosts, ports * len(hosts) if len(ports) == 1 else ports, fillvalue="")
    ]
    user = f"{parameters['user']}@" if "user" in parameters else ""
    return f"postgresql://{user}{','.join(addresses)}/{parameters.get('dbname', '')}"


def _replace_unless_writable(connection: psycopg.Connection[Any], entry: ConnectionPoolEntry, _: object) -> None:
    """Before a connection is used again, have the pool replace it if it is broken or read-only.

    A failover can leave the old server up. It would then refuse every write, and give readers old rows without an
    error. A new connection is always accepted, so a replica can still be read.
    """
    if not entry.info.get("used"):
        entry.info["used"] = True
        return
    try:
        connection.autocommit = True
        read_only = connection.execute("SHOW transaction_read_only").fetchone() == ("on",)
        connection.autocommit = False
    except psycopg.Error:
        raise exc.DisconnectionError("the connection is broken") from None
    if read_only:
        raise exc.DisconnectionError("the connection is read-only")


def _send_arrays_in_binary(connection: psycopg.Connection[Any], _: object) -> None:
    """Spare the server from unescaping every text of an array, a character at a time."""
    connection.adapters.register_dumper(list, ListBinaryDumper)


def _choose_result_format(cursor: psycopg.Cursor[Any], context: DefaultExecutionContext, **_: object) -> None:
    """Honour the execution option `binary_results`. As text, each byte of a `bytea` would be sent as two digits."""
    if context.execution_options.get("binary_results"):
        cursor.format = psycopg.pq.Format.BINARY


def engine_for(parameters: dict[str, str], **options: Any) -> Engine:
    engine = create_engine("postgresql+psycopg://", connect_args=_DEFAULTS | parameters | _NEEDS, **options)
    event.listen(engine, "connect", _send_arrays_in_binary)
    event.listen(engine, "before_cursor_execute", _choose_result_format, named=True)
    event.listen(engine, "checkout", _replace_unless_writable)
    return engine


def is_outage(error: BaseException) -> bool:
    """Whether the error is of the kind that a restart or a failover causes."""
    return isinstance(error, psycopg.OperationalError | psycopg.errors.ReadOnlySqlTransaction)
