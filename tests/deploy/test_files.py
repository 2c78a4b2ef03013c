"""The deployment files: through their tools' offline validators, and their own commands against real servers."""

import json
import os
import re
import shutil
import subprocess
import sys
import urllib.error
import urllib.parse
import urllib.request
from pathlib import Path

import psycopg
import pytest
import yaml

from deploy.local.programs import program
from deploy.local.servers import free_port
from tests.support.commands import environment, wait_until

ROOT = Path(__file__).parents[2]
COMPOSE = yaml.safe_load((ROOT / "docker-compose.yml").read_text())["services"]
KUBERNETES, MONITORING = ROOT / "deploy" / "kubernetes", ROOT / "deploy" / "monitoring"
PASSWORDS = dict.fromkeys(("POSTGRES_PASSWORD", "REDIS_PASSWORD", "FLOWER_PASSWORD"), "secret")


def tool(name):
    return shutil.which(name) or pytest.skip(f"{name} is not installed")


def output(*command, env=None, status=0):
    done = subprocess.run(command, cwd=ROOT, env=env, capture_output=True, text=True)
    assert bool(done.returncode) == bool(status), done.stdout + done.stderr
    return done.stdout + done.stderr


def test_compose_is_valid_has_no_default_password_and_binds_loopback():
    command = (tool("docker-compose"), "--env-file", os.devnull, "--profile", "*", "config", "--format", "json")
    assert "set it in .env" in output(*command, status=1)
    services = json.loads(output(*command, env=environment(**PASSWORDS)))["services"]
    assert {port["host_ip"] for service in services.values() for port in service.get("ports", ())} == {"127.0.0.1"}
    assert all("healthcheck" in service and "restart" in service for service in services.values())
    assert not any(
        key in service for name, service in services.items() for key in ("ports", "container_name") if "worker" in name
    )


def test_the_dockerfiles_pass_hadolint():
    assert output(tool("hadolint"), "Dockerfile", "Dockerfile.gpu") == ""


def test_the_manifests_build_and_fit_the_schemas(tmp_path):
    (tmp_path / "all.yaml").write_text(output(tool("kustomize"), "build", KUBERNETES / "base"))
    (tmp_path / "scorer.yaml").write_text(output(tool("kustomize"), "build", KUBERNETES / "scorer"))
    output(
        Path(sys.executable).with_name("kubernetes-validate"),
        "--strict",
        tmp_path / "all.yaml",
        tmp_path / "scorer.yaml",
    )
    scaled = list(yaml.safe_load_all(output(tool("kustomize"), "build", KUBERNETES / "autoscaled")))
    workers = {item["metadata"]["name"] for item in scaled if "terminationGracePeriodSeconds" in str(item)}
    assert {item["spec"]["scaleTargetRef"]["name"] for item in scaled if item["kind"] == "ScaledObject"} == workers
    assert len(workers) == 2


def test_the_alerts_fire_when_they_should():
    assert "SUCCESS" in output(tool("promtool"), "test", "rules", MONITORING / "alerts.test.yml")


def container(name, folder="base"):
    workload = next(yaml.safe_load_all((KUBERNETES / folder / f"{name}.yaml").read_text()))
    return workload["spec"]["template"]["spec"]["containers"][0]


def pod_args(name):
    return container(name)["args"]


def test_the_files_own_commands_health_checks_and_queries_work(sandbox, fleet, asked):
    ports = {"5555": free_port(), "9464": free_port(), "8642": free_port(), "6379": fleet.redis.port}

    def here(words):
        """The same words, for private ports on loopback and a private /tmp."""
        local = {**ports, "0.0.0.0": "127.0.0.1", "/tmp/": f"{fleet.scratch}/", "/dataset": asked}
        words = [re.sub("|".join(map(re.escape, local)), lambda old: str(local[old[0]]), str(word)) for word in words]
        return [sys.executable if word == "python" else word for word in words]

    def healthy(command):
        clients = [str(Path(program(name)).parent) for name in ("postgres", "redis-server")]
        path = os.pathsep.join([*clients, os.environ["PATH"]])
        env = environment(PATH=path, PGPORT=fleet.postgres.port, REDISCLI_AUTH=fleet.redis.password)
        return subprocess.run(here(command), env=env, capture_output=True).returncode == 0

    checks = {name: service["healthcheck"]["test"][1:] for name, service in COMPOSE.items()}
    probes = yaml.safe_load((KUBERNETES / "base" / "every-worker.yaml").read_text())
    assert [p["value"]["exec"]["command"] for p in probes if p["path"].endswith("Probe")] == [checks["cpu-worker"]] * 2
    assert not any(healthy(checks[name]) for name in ("cpu-worker", "flower", "metrics", "scorer"))
    scorer = container("scorer", "scorer")
    assert scorer["args"][: len(COMPOSE["scorer"]["command"])] == COMPOSE["scorer"]["command"]
    assert {probe["httpGet"]["path"] for name, probe in scorer.items() if name.endswith("Probe")} == {"/health"}
    (token,) = {variable["name"] for variable in scorer["env"]} & COMPOSE["scorer"]["environment"].keys()

    fleet.command(*pod_args("migrate"))
    job = fleet.submit("--count", 5, "--check", "none")
    scaling = [
        item
        for item in yaml.safe_load_all((KUBERNETES / "autoscaled" / "scaling.yaml").read_text())
        if item["kind"] == "ScaledObject"
    ]

    def backlogs():
        with psycopg.connect(fleet.url) as connection:
            return [
                connection.execute(item["spec"]["triggers"][0]["metadata"]["query"]).fetchone()[0] for item in scaling
            ]

    assert backlogs() == [5, 5]
    for command in (
        pod_args("cpu-worker"),
        COMPOSE["host-worker"]["command"],
        COMPOSE["flower"]["command"],
        pod_args("metrics"),
        scorer["args"],
    ):
        fleet.start(*here(command), WARPMILL_FLOWER_AUTH="admin:secret", **{token: "secret" * 3})
    wait_until(lambda: all(map(healthy, checks.values())))
    assert fleet.finish(job).done == 10
    assert backlogs() == [0, 0]
    ask_prometheus(fleet, ports["9464"])


def ask_prometheus(fleet, metrics_port):
    """Every panel of the dashboard must find data."""
    port, config = free_port(), fleet.folder / "prometheus.yml"
    scrape = {
        "job_name": "warpmill",
        "scrape_interval": "1s",
        "static_configs": [{"targets": [f"127.0.0.1:{metrics_port}"]}],
    }
    config.write_text(yaml.safe_dump({"scrape_configs": [scrape], "rule_files": [str(MONITORING / "alerts.yml")]}))
    flags = (
        f"--config.file={config}",
        f"--storage.tsdb.path={fleet.folder}/tsdb",
        f"--web.listen-address=127.0.0.1:{port}",
    )
    fleet.started.append(subprocess.Popen([tool("prometheus"), *flags], env=fleet.env, stderr=subprocess.DEVNULL))

    def finds(query):
        try:
            reply = urllib.request.urlopen(
                f"http://127.0.0.1:{port}/api/v1/query?{urllib.parse.urlencode({'query': query})}"
            )
        except urllib.error.URLError:
            return False
        return json.load(reply)["data"]["result"]

    panels = json.loads((MONITORING / "dashboard.json").read_text())["panels"]
    wait_until(lambda: all(finds(target["expr"]) for panel in panels for target in panel["targets"]), 60)
