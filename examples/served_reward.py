"""Rewards from `warpmill serve`, with Python's standard library alone. Copy this file to your trainer."""

import json
import os
import time
from urllib.error import HTTPError
from urllib.request import Request, urlopen

# Well under the server's limits of 1,024 answers and 32 MB for a request.
ANSWERS_AT_ONCE = 128
# How long to keep trying a server that is busy or restarting, and to wait for one reply.
PATIENCE_SECONDS = 1800


class ServedReward:
    """A client of the server at `url`. The token, if the server has one, comes from WARPMILL_SERVE_TOKEN."""

    def __init__(self, url):
        self.url = url.rstrip("/")

    def post(self, path, body):
        headers = {"Content-Type": "application/json"}
        if token := os.environ.get("WARPMILL_SERVE_TOKEN"):
            headers["Authorization"] = f"Bearer {token.strip()}"
        request = Request(self.url + path, json.dumps(body).encode(), headers)
        deadline = time.monotonic() + PATIENCE_SECONDS
        while True:
            try:
                with urlopen(request, timeout=PATIENCE_SECONDS) as reply:
                    return json.load(reply)
            except HTTPError as error:
                trouble, pause = f"{error.code} {error.read().decode()}", error.headers["Retry-After"]
            except OSError as error:
                trouble, pause = str(error), 5
            # A made-up reward would teach the model something false, so give up with an error.
            if pause is None or time.monotonic() > deadline:
                raise RuntimeError(f"{self.url} did not score the answers: {trouble}")
            print(f"waiting for {self.url}: {trouble}", flush=True)
            time.sleep(float(pause))

    def reward(self, completions, id, target, task, **_):
        """TRL's reward function. A question that cannot be run gives None, which TRL leaves out."""
        names = ("completion", "id", "target", "task")
        answers = [dict(zip(names, values, strict=True)) for values in zip(completions, id, target, task, strict=True)]
        rewards = []
        for start in range(0, len(answers), ANSWERS_AT_ONCE):
            reply = self.post("/score", {"answers": answers[start : start + ANSWERS_AT_ONCE]})
            rewards += [result["reward"] for result in reply["results"]]
        return rewards
