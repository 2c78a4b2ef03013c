"""Running a user's program as a shell would, but with the recorder in each Python that it starts."""

import json
import math
import os
import signal
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path

from warpmill.errors import UsageError
from warpmill.ingest.recording import Spool
from warpmill.records.versions import installed_versions
from warpmill.system.settings import Settings


@dataclass(frozen=True, kw_only=True)
class Ending:
    # As a shell gives it: 128 more than the signal, if one ended the program.
    status: int
    # Why a Python of the program's that imported Warp could not be recorded.
    refusal: str | None


def run_program(command: Sequence[str], spool: Spool, settings: Settings, with_inputs: bool) -> Ending:
    site = spool.folder / "site"
    site.mkdir()
    (site / "sitecustomize.py").write_bytes(files(__package__).joinpath("child/sitecustomize.py").read_bytes())
    seconds = math.ceil(min(settings.kernel_timeout, 86_400))
    options = {
        "versions": f"Python {sys.version_info[0]}.{sys.version_info[1]} and Warp {installed_versions().warp}",
        "path": [str(Path(__file__).parents[2]), *sys.path],
        "recorder": {"folder": str(spool.folder), "with_inputs": with_inputs, "seconds": seconds},
    }
    (site / "options.json").write_text(json.dumps(options))
    path = os.pathsep.join(filter(None, (str(site), os.environ.get("PYTHONPATH"))))
    try:
        program = subprocess.Popen(command, env=os.environ | {"PYTHONPATH": path}, close_fds=False)
    except OSError as error:
        raise UsageError(f"cannot run {command[0]}: {error.strerror}") from None
    status, refusal = _wait(program), site / "refusal"
    return Ending(
        status=status if status >= 0 else 128 - status, refusal=refusal.read_text() if refusal.exists() else None
    )


def _wait(program: "subprocess.Popen[bytes]") -> int:
    """A request to stop is the program's to answer. What it launched until then is still checked."""
    # A terminal sends Ctrl-C to the program too.
    interrupt = signal.signal(signal.SIGINT, signal.SIG_IGN)
    terminate = signal.signal(signal.SIGTERM, lambda *_: program.terminate())
    try:
        return program.wait()
    finally:
        signal.signal(signal.SIGINT, interrupt)
        signal.signal(signal.SIGTERM, terminate)
