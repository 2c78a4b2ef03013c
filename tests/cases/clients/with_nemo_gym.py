"""Verifies rollouts with NeMo Gym's own client and types. It runs in a Python that has Gym, and no warpmill."""

import asyncio
import json
import sys
from urllib.parse import urlsplit

from nemo_gym.base_resources_server import (
    BaseVerifyResponse,
    ResourcesCloseSessionRequest,
    ResourcesCloseSessionResponse,
    ResourcesSeedSessionRequest,
    ResourcesSeedSessionResponse,
)
from nemo_gym.config_types import AggregateMetrics, AggregateMetricsRequest, BaseServerConfig
from nemo_gym.openai_utils import NeMoGymResponse
from nemo_gym.server_utils import (
    GlobalAIOHTTPAsyncClientConfig,
    ServerClient,
    get_response_json,
    raise_for_status,
    set_global_aiohttp_client,
)
from nemo_gym_server import Config, Rollout, Warpmill
from omegaconf import OmegaConf

url, open_url, question, completions = json.load(sys.stdin)
address = {"host": urlsplit(open_url).hostname, "port": urlsplit(open_url).port}
servers = OmegaConf.create({"warpmill": {"resources_servers": {"warpmill": address}}})
client = ServerClient(head_server_config=BaseServerConfig(**address), global_config_dict=servers)


async def post(path, body):
    reply = await client.post(server_name="warpmill", url_path=path, json=body)
    await raise_for_status(reply)
    return await get_response_json(reply)


def rollout(text):
    message = {"id": "m", "content": [{"type": "output_text", "text": text, "annotations": []}]}
    output = [message | {"type": "message", "role": "assistant", "status": "completed"}]
    fields = {"id": "r", "created_at": 0, "model": "m", "object": "response", "tool_choice": "auto", "tools": []}
    response = NeMoGymResponse(**fields, parallel_tool_calls=False, output=output)
    return Rollout(responses_create_params={"input": "Write it."}, response=response, **question)


async def main():
    session = set_global_aiohttp_client(GlobalAIOHTTPAsyncClientConfig())
    ids = {"resources_session_id": "s", "episode_id": {"rollout_id": "r"}}
    seed = ResourcesSeedSessionRequest(**ids, task_id={"taskset": "t", "task_id": "0"}, task_data=question)
    sessions = [
        ResourcesSeedSessionResponse.model_validate(await post("/seed_session", seed)),
        ResourcesCloseSessionResponse.model_validate(await post("/close_session", ResourcesCloseSessionRequest(**ids))),
    ]
    verified = [await post("/verify", rollout(text).model_dump()) for text in completions]
    metrics = await post("/aggregate_metrics", AggregateMetricsRequest(verify_responses=verified))
    # The example's server, which adds the token.
    relay = Warpmill(config=Config(**address, entrypoint="app.py", name="warpmill", url=url), server_client=client)
    found = {
        "sessions": [each.resources_session_id for each in sessions],
        "rewards": [BaseVerifyResponse.model_validate(each).reward for each in verified],
        "relayed": [(await relay.verify(rollout(text))).reward for text in completions],
        "metrics": AggregateMetrics.model_validate(metrics).key_metrics,
    }
    await session.close()
    print(json.dumps(found))


asyncio.run(main())
