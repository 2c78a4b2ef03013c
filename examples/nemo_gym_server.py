"""A resources server for NeMo Gym to start, which passes each rollout on to `warpmill serve`.

Gym starts every server in its configuration itself, sends no token, and does not wait for a server that is busy. This
file does those three things. Put it in a folder `resources_servers/warpmill` as `app.py`, beside served_reward.py.
"""

import asyncio
from concurrent.futures import ThreadPoolExecutor

from nemo_gym.base_resources_server import (
    BaseResourcesServerConfig,
    BaseVerifyRequest,
    BaseVerifyResponse,
    SimpleResourcesServer,
)
from served_reward import ServedReward

# One for each rollout that is being scored.
THREADS = ThreadPoolExecutor(256)


class Config(BaseResourcesServerConfig):
    url: str = "http://127.0.0.1:8642"


class Rollout(BaseVerifyRequest, extra="allow"):
    pass


class Verified(BaseVerifyResponse, extra="allow"):
    pass


class Warpmill(SimpleResourcesServer):
    config: Config

    async def verify(self, body: Rollout) -> Verified:
        post, rollout = ServedReward(self.config.url).post, body.model_dump(mode="json")
        return Verified.model_validate(await asyncio.wrap_future(THREADS.submit(post, "/verify", rollout)))


if __name__ == "__main__":
    Warpmill.run_webserver()
