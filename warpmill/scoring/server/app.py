"""The web application: `/health`, `/score`, and the routes of the two other protocols."""

from importlib.metadata import version
from typing import Any

from fastapi import FastAPI, HTTPException, Request
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel, Field

from warpmill.scoring.scorer import result_of
from warpmill.scoring.server import nemo_gym, openenv
from warpmill.scoring.server.bodies import AsciiJson, complaint_of
from warpmill.scoring.server.guard import Guard
from warpmill.scoring.server.queue import ScoringQueue


class ScoreRequest(BaseModel):
    answers: list[Any] = Field(description="Objects with `id`, `target`, `task` and `completion`.")


def create_app(queue: ScoringQueue, token: str | None) -> FastAPI:
    # FastAPI's own documentation pages would load scripts from the internet.
    app = FastAPI(
        title="warpmill", version=version("warpmill"), docs_url=None, redoc_url=None, default_response_class=AsciiJson
    )
    app.add_middleware(Guard, token=token)

    @app.exception_handler(RequestValidationError)
    async def invalid(_: Request, error: RequestValidationError) -> AsciiJson:
        return AsciiJson({"detail": complaint_of(error.errors())}, 422)

    @app.exception_handler(HTTPException)
    async def refused(_: Request, error: HTTPException) -> AsciiJson:
        return AsciiJson({"detail": error.detail}, error.status_code, error.headers)

    @app.get("/health")
    async def health() -> AsciiJson:
        """Say that the server is up, and how many answers wait or are being scored."""
        return AsciiJson({"status": "healthy", "queued": queue.length})

    @app.post("/score")
    async def score(body: ScoreRequest, request: Request) -> AsciiJson:
        """Score the answers. The results come in the same order."""
        return AsciiJson({"results": [result_of(each) for each in await queue.score(body.answers, request)]})

    app.include_router(openenv.routes(queue))
    gym = nemo_gym.routes(queue)
    app.include_router(gym)
    # NeMo Gym puts this before each path while it records its rollouts.
    app.include_router(gym, prefix="/ng-rollout/{rollout}", include_in_schema=False)
    return app
