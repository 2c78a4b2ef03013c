import base64
import re
import socket
import urllib.error
import urllib.request

import pytest
from playwright.sync_api import expect

from tests.support.commands import wait_until


def test_flower_shows_workers_both_queues_and_readable_tasks(fleet, page):
    address, worker = fleet.flower(), fleet.worker()
    job = fleet.submit("--count", 16, "--seed", 100, "--size", "small", "--check", "none")
    wait_until(lambda: fleet.status(job).done == 16)
    page.goto(f"{address}/tasks")
    expect(page.locator("tbody")).to_contain_text(
        re.compile(r"warpmill\.chunk.*'seeds': '100-115'.*'unchecked': 16"), timeout=30_000
    )
    page.goto(f"{address}/workers")
    expect(page.locator("tbody")).to_contain_text(f"cpu-{worker.pid}@{socket.gethostname()}", timeout=30_000)
    page.goto(f"{address}/broker")
    expect(page.locator("tbody")).to_contain_text(re.compile(r"cpu\s*0.*gpu\s*1", re.DOTALL))
    assert fleet.redis.password not in page.content()


def test_flower_leaves_loopback_only_with_a_login(fleet):
    assert "WARPMILL_FLOWER_AUTH" in fleet.command("flower", "--address", "0.0.0.0", status=2).stderr
    address = fleet.flower(WARPMILL_FLOWER_AUTH="ops:pass,word")
    with pytest.raises(urllib.error.HTTPError, match="401"):
        urllib.request.urlopen(address)
    login = {"Authorization": f"Basic {base64.b64encode(b'ops:pass,word').decode()}"}
    assert urllib.request.urlopen(urllib.request.Request(address, headers=login)).status == 200
