"""Plays an episode with OpenEnv's own client. It runs in a Python that has that package, and no warpmill."""

import json
import os
import sys

from openenv.cli._validation import validate_running_environment
from openenv.core import GenericEnvClient
from openenv.core.env_server.types import State

url, open_url, question, completions = json.load(sys.stdin)
headers = {"Authorization": f"Bearer {os.environ['WARPMILL_SERVE_TOKEN']}"}
with GenericEnvClient(base_url=url, headers=headers, message_timeout_s=300).sync() as client:
    results = [client.reset(**question), *(client.step({"completion": text}) for text in completions)]
    steps = State.model_validate(client.state()).step_count
    try:
        client.step({"completion": ""})
        refusal = None
    except RuntimeError as error:
        refusal = str(error)

# The validator sends no token.
report = validate_running_environment(open_url, timeout_s=60)
print(
    json.dumps(
        {
            "results": [{"reward": each.reward, "done": each.done, **each.observation} for each in results],
            "steps": steps,
            "refusal": refusal,
            "criteria": {criterion["id"]: criterion["passed"] for criterion in report["criteria"]},
        }
    )
)
