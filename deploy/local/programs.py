"""Finding the Postgres and Redis programs, and installing them if there are none."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

_NEEDED = ("initdb", "postgres", "redis-server")
_ADVICE = """Postgres and Redis are needed, and could not be installed. Install them in one of these ways:
  sudo apt-get install postgresql redis-server
  conda install -c conda-forge postgresql redis-server"""


def _conda_prefix() -> Path:
    # Under root, Postgres runs as `nobody`, who cannot enter root's home.
    return Path("/var/cache" if os.geteuid() == 0 else Path.home() / ".cache", "warpmill-servers")


def _find(name: str) -> str | None:
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin"), key=lambda path: -float(path.parent.name))
    return shutil.which(
        name, path=os.pathsep.join([os.environ["PATH"], *map(str, debian), str(_conda_prefix() / "bin")])
    )


def _installers() -> list[list[list[str]]]:
    ways = []
    for tool in filter(None, map(shutil.which, ("micromamba", "mamba", "conda"))):
        channel = ["--override-channels", "-c", "conda-forge"]
        ways.append([[tool, "create", "-y", "-q", "-p", str(_conda_prefix()), *channel, "postgresql", "redis-server"]])
    if os.geteuid() == 0 and shutil.which("apt-get"):
        ways.append([["apt-get", "update", "-qq"], ["apt-get", "install", "-y", "-qq", "postgresql", "redis-server"]])
    return ways


def program(name: str) -> str:
    found = _find(name)
    if found is None:
        raise SystemExit(f"{name} was not found. `make test` and `make fleet` install it.\n{_ADVICE}")
    return found


def install() -> None:
    environment = {**os.environ, "DEBIAN_FRONTEND": "noninteractive"}
    for commands in _installers():
        if all(map(_find, _NEEDED)):
            return
        print(f"Installing Postgres and Redis with {commands[0][0]}", file=sys.stderr)
        for command in commands:
            if subprocess.run(command, env=environment, check=False).returncode:
                break
    if not all(map(_find, _NEEDED)):
        raise SystemExit(_ADVICE)


if __name__ == "__main__":
    install()
