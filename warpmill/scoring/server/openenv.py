"""OpenEnv's protocol. Its clients keep a session on the WebSocket `/ws`; its HTTP routes keep nothing between calls."""

import asyncio
import json
from contextlib import suppress
from importlib.metadata import version
from typing import Any

from fastapi import APIRouter, HTTPException, Request, WebSocket, WebSocketDisconnect
from pydantic import BaseModel, Field, ValidationError

from warpmill.errors import UsageError
from warpmill.scoring.server.bodies import AsciiJson, complaint_of
from warpmill.scoring.server.episodes import Episode, Observation, QuestionPicker, Reset, State
from warpmill.scoring.server.limits import MAX_SESSIONS
from warpmill.scoring.server.queue import ScoringQueue, fault_reply

_DESCRIPTION = "Write NVIDIA Warp kernels as CUDA or C++, or the reverse. Each answer is compiled and run."
# OpenEnv's code for each status that a refusal can have.
_CODES = {409: "SESSION_ERROR", 422: "VALIDATION_ERROR", 429: "CAPACITY_REACHED"}
_TRY_AGAIN_LATER = 1013
_NO_SUCH_METHOD = -32601


class Action(BaseModel):
    """An attempt. Over HTTP there is no session, so there it also needs the question's `id`, `target` and `task`."""

    completion: Any = Field(description="The model's reply: text, or chat messages.")


class StepRequest(BaseModel):
    action: dict[str, Any]


async def _begin(picker: QuestionPicker, wanted: Reset) -> Episode:
    try:
        return await asyncio.to_thread(lambda: Episode(picker.row_for(wanted), wanted))
    except UsageError as error:
        raise HTTPException(422, str(error)) from None
    except Exception as error:
        raise fault_reply(error) from None


def _error(code: str, message: str) -> dict[str, Any]:
    return {"type": "error", "data": {"message": message, "code": code}}


class _Session:
    """One WebSocket's episode. A refused message changes nothing, so it uses up no attempt."""

    def __init__(self, queue: ScoringQueue, picker: QuestionPicker) -> None:
        self._queue, self._picker = queue, picker
        self._episode: Episode | None = None

    async def reply_to(self, text: str | bytes) -> dict[str, Any] | None:
        """Return the reply to a message, or None if it ends the session."""
        try:
            message = json.loads(text)
        except (ValueError, RecursionError):
            return _error("INVALID_JSON", "the message is not JSON")
        try:
            match message:
                case {"type": "reset"}:
                    self._episode = await _begin(self._picker, Reset.model_validate(message.get("data") or {}))
                    return {"type": "observation", "data": self._episode.start()}
                case {"type": "step"}:
                    return {"type": "observation", "data": await self._step(Action.model_validate(message.get("data")))}
                case {"type": "state"}:
                    return {"type": "state", "data": (self._episode.state if self._episode else State()).model_dump()}
                case {"type": "close"}:
                    return None
                case _:
                    return _error("UNKNOWN_TYPE", "the message's `type` must be reset, step, state or close")
        except ValidationError as invalid:
            return _error("VALIDATION_ERROR", complaint_of(invalid.errors()))
        except HTTPException as refusal:
            return _error(_CODES.get(refusal.status_code, "EXECUTION_ERROR"), refusal.detail)

    async def _step(self, action: Action) -> dict[str, Any]:
        episode = self._episode
        if episode is None or not episode.attempts_left:
            raise HTTPException(409, "no episode is open; call reset")
        # The question is the episode's, whatever the action says, so that a policy cannot choose an easier one.
        (score,) = await self._queue.score([episode.question | {"completion": action.completion}])
        return episode.after(score)


async def _converse(socket: WebSocket, session: _Session) -> None:
    while (message := await socket.receive())["type"] == "websocket.receive":
        reply = await session.reply_to(message.get("text") or message.get("bytes") or "")
        if reply is None:
            await socket.close()
            return
        await socket.send_text(json.dumps(reply))


def routes(queue: ScoringQueue) -> APIRouter:
    router, picker, sessions = APIRouter(tags=["OpenEnv"]), QuestionPicker(queue.export), set[_Session]()

    @router.websocket("/ws")
    async def session(socket: WebSocket) -> None:
        with suppress(WebSocketDisconnect):
            await socket.accept()
            if len(sessions) >= MAX_SESSIONS:
                await socket.send_json(_error("CAPACITY_REACHED", f"{MAX_SESSIONS:,} sessions are open, the limit"))
                await socket.close(_TRY_AGAIN_LATER)
                return
            sessions.add(own := _Session(queue, picker))
            try:
                await _converse(socket, own)
            finally:
                sessions.remove(own)

    @router.post("/reset")
    async def reset(body: Reset | None = None) -> AsciiJson:
        """Give a question with its prompt."""
        return AsciiJson((await _begin(picker, body or Reset.model_validate({}))).start())

    @router.post("/step")
    async def step(body: StepRequest, request: Request) -> AsciiJson:
        """Score the action as an episode of one attempt."""
        (answer,) = queue.check([body.action])
        episode = await _begin(picker, Reset.model_validate(answer.model_dump() | {"attempts": 1}))
        (score,) = await queue.score([body.action], request)
        return AsciiJson(episode.after(score))

    @router.get("/state")
    async def state() -> State:
        return State()

    @router.get("/metadata")
    async def metadata() -> dict[str, str]:
        return {"name": "warpmill", "description": _DESCRIPTION, "version": version("warpmill")}

    @router.get("/schema")
    async def schema() -> dict[str, Any]:
        models: dict[str, type[BaseModel]] = {"action": Action, "observation": Observation, "state": State}
        return {name: model.model_json_schema() for name, model in models.items()}

    @router.post("/mcp")
    async def mcp(call: dict[str, Any]) -> AsciiJson:
        """Say in JSON-RPC that there are no tools. OpenEnv expects this route of every environment."""
        error = {"code": _NO_SUCH_METHOD, "message": "warpmill has no tools; use reset and step"}
        reply = {"result": {"tools": []}} if call.get("method") == "tools/list" else {"error": error}
        return AsciiJson({"jsonrpc": "2.0", "id": call.get("id"), **reply})

    return router
