"""The routes of a NeMo Gym resources server. Each request names its question, so no session has to be kept."""

from statistics import fmean
from typing import Any

from fastapi import APIRouter, Request
from pydantic import BaseModel, ConfigDict

from warpmill.records.states import Verdict
from warpmill.scoring.scorer import result_of
from warpmill.scoring.server.bodies import AsciiJson
from warpmill.scoring.server.queue import ScoringQueue


class Session(BaseModel):
    resources_session_id: str | None = None


class ModelResponse(BaseModel):
    """A reply of OpenAI's Responses API."""

    output: list[dict[str, Any]]


class VerifyRequest(BaseModel):
    """A dataset's line and the model's response. `id`, `target` and `task` may also be in `verifier_metadata`."""

    model_config = ConfigDict(extra="allow")

    response: ModelResponse
    verifier_metadata: dict[str, Any] | None = None

    def answer(self) -> dict[str, Any]:
        return (self.model_extra or {}) | (self.verifier_metadata or {}) | {"completion": self.response.output}


class Verified(BaseModel):
    reward: float
    verdict: str | None = None
    mask_sample: bool = False


class MetricsRequest(BaseModel):
    verify_responses: list[Verified]


def routes(queue: ScoringQueue) -> APIRouter:
    router = APIRouter(tags=["NeMo Gym"])

    @router.post("/seed_session")
    @router.post("/close_session")
    async def session(body: Session | None = None) -> AsciiJson:
        """Confirm the session, and repeat its id if it has one."""
        return AsciiJson(body.model_dump(exclude_none=True) if body else {})

    @router.post("/verify")
    async def verify(body: VerifyRequest, request: Request) -> AsciiJson:
        """Score the model's response. The reply repeats the request, with the result added."""
        (score,) = await queue.score([body.answer()], request)
        result = result_of(score) | {"mask_sample": not score.scored}
        if not score.scored:
            # Gym's reward cannot be null, so the mask says that it means nothing.
            result |= {"reward": 0.0, "failure_reason": score.reason}
        return AsciiJson(await request.json() | result)

    @router.post("/aggregate_metrics")
    async def aggregate_metrics(body: MetricsRequest) -> AsciiJson:
        """Give the mean reward and the share that passed, which Gym asks for when it has collected its rollouts."""
        counted, metrics = [each for each in body.verify_responses if not each.mask_sample], {}
        if counted:
            metrics["mean/reward"] = fmean(each.reward for each in counted)
            metrics["mean/passed"] = fmean(each.verdict == Verdict.PASSED for each in counted)
        return AsciiJson({"agent_metrics": metrics, "key_metrics": metrics})

    return router
