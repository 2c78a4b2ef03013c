"""Reading the token, listening, and running the server until a signal stops it."""

import asyncio
import logging
import re
import socket
from pathlib import Path

import uvicorn

from warpmill.errors import UsageError, WarpmillError
from warpmill.scoring.server.app import create_app
from warpmill.scoring.server.limits import MAX_MESSAGE_MB
from warpmill.scoring.server.queue import ScoringQueue
from warpmill.system.settings import Settings, is_loopback
from warpmill.system.text import BOM

log = logging.getLogger(__name__)

_TOKEN = re.compile(r"[!-~]{16,1024}")
# How long open requests may take after a signal. Kubernetes kills a pod after 30 seconds.
_GRACE_SECONDS = 20
# Longer than clients and proxies keep an idle connection, so that none sends on one that is just being closed.
_KEEP_ALIVE_SECONDS = 75


def read_token(settings: Settings, file: Path | None) -> str | None:
    """Return the token from the file, or else from the environment. No error quotes it."""
    token = settings.serve_token
    if file is not None:
        with file.open(errors="replace") as text:
            token = text.read(4096).removeprefix(BOM)
    if token is not None and not _TOKEN.fullmatch(token := token.strip()):
        advice = "16 to 1,024 ASCII characters without spaces; make one with `openssl rand -hex 16`"
        raise UsageError(f"the token in {file or 'WARPMILL_SERVE_TOKEN'} must be {advice}")
    return token


def listen(host: str, port: int, token: str | None) -> socket.socket:
    """Open the port. Any address but loopback is refused unless there is a token."""
    if token is None and not is_loopback(host):
        advice = "set WARPMILL_SERVE_TOKEN or give --token-file"
        raise UsageError(f"the server runs the code that it is sent, so to listen on {host!r}, {advice}")
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (OSError, TypeError) as error:
        cause = str(getattr(error, "strerror", error)).partition(" (while")[0]
        raise WarpmillError(f"cannot listen on {host}:{port}: {cause}; choose another --host or --port") from None


class Server(uvicorn.Server):
    """On SIGTERM or Ctrl-C it takes no more requests, and gives the open ones some time before it refuses them."""

    def __init__(self, queue: ScoringQueue, token: str | None) -> None:
        config = uvicorn.Config(
            create_app(queue, token),
            lifespan="off",
            ws="websockets-sansio",
            ws_max_size=MAX_MESSAGE_MB << 20,
            timeout_keep_alive=_KEEP_ALIVE_SECONDS,
            timeout_graceful_shutdown=_GRACE_SECONDS + 2,
            proxy_headers=False,
            # At INFO it logs every URL, into which a client might have put its token.
            log_config=None,
            log_level=logging.WARNING,
        )
        super().__init__(config)
        self._queue = queue

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        for host, port, *_ in (listener.getsockname() for listener in sockets or ()):
            url = f"http://{f'[{host}]' if ':' in host else host}:{port}"
            log.info("serving %s rows at %s", f"{len(self._queue.export.places):,}", url)

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        log.info("stopping, with %d answers to finish", self._queue.length)
        asyncio.get_running_loop().call_later(_GRACE_SECONDS, self._queue.close)
        await super().shutdown(sockets)
