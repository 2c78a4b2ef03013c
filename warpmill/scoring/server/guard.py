"""Letting requests in: only from those who may call, and only with bodies that fit."""

import asyncio
import hmac
from urllib.parse import urlsplit

from fastapi import HTTPException, Request, WebSocket
from fastapi.responses import JSONResponse
from starlette.datastructures import Headers, MutableHeaders
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from warpmill.scoring.server.limits import MAX_BODY_MB, MAX_BODY_SECONDS, MAX_HELD_MB, too_busy
from warpmill.system.settings import is_loopback


def _names_loopback(host: str) -> bool:
    try:
        return is_loopback(urlsplit(f"//{host}").hostname or "")
    except ValueError:
        return False


def _require_fit(size: int) -> None:
    if size > MAX_BODY_MB << 20:
        raise HTTPException(413, f"the body is larger than the limit of {MAX_BODY_MB} MB; send fewer answers at once")


class Guard:
    """Middleware that stands before every route, WebSockets too."""

    def __init__(self, app: ASGIApp, token: str | None) -> None:
        self._app, self._token = app, token
        self._held_bytes = 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        body = bytearray()
        try:
            self._check_caller(scope)
            if scope["type"] == "http":
                await self._read_body(Request(scope, receive), body)
        except HTTPException as refusal:
            if scope["type"] == "http":
                await JSONResponse({"detail": refusal.detail}, refusal.status_code, refusal.headers)(
                    scope, receive, send
                )
            else:
                # This refuses the handshake, with 403.
                await WebSocket(scope, receive, send).close()
        except ClientDisconnect:
            pass
        else:
            await self._app(scope, _replaying(body, receive) if scope["type"] == "http" else receive, send)
        finally:
            self._held_bytes -= len(body)

    def _check_caller(self, scope: Scope) -> None:
        headers = Headers(scope=scope)
        host, origin = headers.get("host", ""), headers.get("origin")
        # Any web page can have a browser call loopback, but the browser then says where the page is from.
        if origin is not None and origin.partition("://")[2] != host:
            raise HTTPException(403, "requests from web pages are refused")
        if self._token is None:
            # Against DNS rebinding, in which a web page makes its own site's name point to loopback.
            if not _names_loopback(host):
                raise HTTPException(403, "without a token, the server must be called as localhost or 127.0.0.1")
        elif scope["path"] != "/health":
            scheme, _, token = headers.get("authorization", "").partition(" ")
            if scheme.lower() != "bearer" or not hmac.compare_digest(token.strip().encode(), self._token.encode()):
                advice = "the token is missing or wrong; send the header `Authorization: Bearer TOKEN`"
                raise HTTPException(401, advice, {"WWW-Authenticate": "Bearer"})

    async def _read_body(self, request: Request, body: bytearray) -> None:
        """Read into `body`, and stop as soon as a limit is passed. A chunked body does not say its length first."""
        _require_fit(int(request.headers.get("content-length", 0)))
        # `/health` needs no token, so its body is not read: anyone could fill the server's memory with it.
        if request.scope["path"] == "/health":
            return
        try:
            async with asyncio.timeout(MAX_BODY_SECONDS):
                async for part in request.stream():
                    body += part
                    self._held_bytes += len(part)
                    _require_fit(len(body))
                    if part and self._held_bytes > MAX_HELD_MB << 20:
                        raise too_busy(f"the open requests hold {MAX_HELD_MB} MB, which is the limit")
        except TimeoutError:
            raise HTTPException(408, f"the body took longer than {MAX_BODY_SECONDS} seconds to arrive") from None
        # Every body here is JSON, though curl and urllib call it a form by default.
        MutableHeaders(scope=request.scope)["content-type"] = "application/json"


def _replaying(body: bytearray, receive: Receive) -> Receive:
    """Give the body that was read already, and then whatever else the connection says."""
    first: list[Message] = [{"type": "http.request", "body": body}]

    async def replay() -> Message:
        return first.pop() if first else await receive()

    return replay
