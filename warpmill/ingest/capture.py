"""From what a program left in its spool to kernels, each with the launch that its test case is to start from."""

import json
import math
import os
import signal
import subprocess
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from importlib.resources import files
from pathlib import Path

from warpmill.compiler.process import CompilerProcess
from warpmill.errors import UsageError
from warpmill.ingest.collect import Found, Harvest, Lifting, add_lifted
from warpmill.ingest.files import Candidate, candidates
from warpmill.ingest.recording import Snapshot, Spool
from warpmill.ingest.requests import Draft, Lifted, SourceFile, Verify
from warpmill.records.versions import installed_versions
from warpmill.reference.case import Launch
from warpmill.reference.inputs.cutting import chosen_launch
from warpmill.reference.machine.types import UnsupportedError
from warpmill.system.processes import forked_pool
from warpmill.system.settings import Settings

Progress = Callable[[int, int], None]
# A factory that is called again makes another kernel of the same source. The launches of so many are looked at.
_TWINS = 3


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


def harvest_of(
    spool: Spool, settings: Settings, license_: str | None, jobs: int, with_inputs: bool, on_progress: Progress
) -> Harvest:
    harvest, keys = Harvest(), dict[str, list[str]]()
    sightings = sorted(
        spool.kernels(), key=lambda item: (item[1].file, item[1].draft.found.line, item[1].draft.sources)
    )
    with CompilerProcess(settings) as compiler:
        for key, (file, draft) in sightings:
            lifted = _verified(compiler, draft)
            if lifted.source not in keys:
                add_lifted(harvest, _candidate(Path(file)), Lifting([lifted]), license_)
            if lifted.source is not None:
                keys.setdefault(lifted.source, []).append(key)
    if not with_inputs:
        return harvest
    with forked_pool(spool, jobs) as map_in_pool:
        for position, launch in enumerate(map_in_pool(_launch, keys.items())):
            place, entry = harvest.kernels[position]
            if isinstance(launch, str):
                harvest.kernels[position] = Found(place, replace(entry, launch=launch))
            else:
                harvest.notes.append(f"arguments not used: {place} {entry.kernel.name}: {launch}")
            on_progress(position + 1, len(keys))
    return harvest


def _verified(compiler: CompilerProcess, draft: Draft) -> Lifted:
    answers, fault = compiler.ask(Verify(), [draft])
    return answers[0] if fault is None else replace(draft.found, reason=f"generating it failed: {fault.message}")


def _candidate(path: Path) -> Candidate:
    if path.is_file():
        return candidates(str(path))[0]
    # Code that the program made up, or a file that it has since removed.
    return Candidate(file=SourceFile(path=str(path), root=str(path.parent), module=None), label=path.name, named=False)


def _launch(spool: Spool, kernel: tuple[str, Sequence[str]]) -> str | UnsupportedError:
    source, keys = kernel
    recorded = [launch for key in keys[:_TWINS] for launch in spool.launches(key)]
    launches = [Launch(item.dim, dict(item.args)) for item in recorded if isinstance(item, Snapshot)]
    if not launches:
        return UnsupportedError(recorded[0] if recorded else "they could not be copied")
    try:
        return chosen_launch(source, launches)
    except UnsupportedError as error:
        return UnsupportedError(str(error).replace("no inputs were found", "no launch was seen"))
    except Exception as error:
        return UnsupportedError(f"code that the reference cannot follow ({type(error).__name__}: {error})")
