"""Running a user's program with the recorder in it, and collecting the kernels that it launched."""

import json
import math
import os
import signal
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import replace
from importlib.resources import files
from pathlib import Path

from warpmill.compiler.process import CompilerProcess
from warpmill.errors import UsageError
from warpmill.ingest.collect import Collected, CollectedKernel, Progress
from warpmill.ingest.judging import judge_kernel, source_file
from warpmill.ingest.recording import Recording
from warpmill.ingest.requests import Verify
from warpmill.records.versions import installed_versions
from warpmill.system.processes import forked_pool
from warpmill.system.settings import Settings


def run_program(
    command: Sequence[str], recording: Recording, settings: Settings, with_inputs: bool
) -> tuple[int, str | None]:
    """Run the command as a shell would, but with the recorder in each Python that it starts.

    Return its exit status as a shell gives it, and the reason if one of those Pythons could not be recorded.
    """
    site = recording.folder / "site"
    site.mkdir()
    (site / "sitecustomize.py").write_bytes(files(__package__).joinpath("child/sitecustomize.py").read_bytes())
    seconds = math.ceil(min(settings.kernel_timeout, 86_400))
    options = {
        "versions": f"Python {sys.version_info[0]}.{sys.version_info[1]} and Warp {installed_versions().warp}",
        "path": [str(Path(__file__).parents[2]), *sys.path],
        "recorder": {"folder": str(recording.folder), "with_inputs": with_inputs, "seconds": seconds},
    }
    (site / "options.json").write_text(json.dumps(options))
    path = os.pathsep.join(filter(None, (str(site), os.environ.get("PYTHONPATH"))))
    try:
        # Not a `Child`: the program is the user's, and keeps their terminal, streams and descriptors.
        program = subprocess.Popen(command, env=os.environ | {"PYTHONPATH": path}, close_fds=False)
    except OSError as error:
        raise UsageError(f"cannot run {command[0]}: {error.strerror}") from None
    status, refusal = _wait(program), site / "refusal"
    return status if status >= 0 else 128 - status, refusal.read_text() if refusal.exists() else None


def _wait(program: "subprocess.Popen[bytes]") -> int:
    """Wait for the program, and leave Ctrl-C and SIGTERM to it, so that what it launched is still checked."""
    # A terminal sends Ctrl-C to the program too.
    interrupt = signal.signal(signal.SIGINT, signal.SIG_IGN)
    terminate = signal.signal(signal.SIGTERM, lambda *_: program.terminate())
    try:
        return program.wait()
    finally:
        signal.signal(signal.SIGINT, interrupt)
        signal.signal(signal.SIGTERM, terminate)


def collect_recorded(
    recording: Recording, settings: Settings, license_: str | None, jobs: int, with_inputs: bool, on_progress: Progress
) -> Collected:
    """Verify the recorded kernels, and give each the launch from which its test case is to be made."""
    collected, keys_by_source = Collected(), dict[str, list[str]]()
    recorded = sorted(
        recording.kernels(), key=lambda item: (item[1].file, item[1].draft.kernel.line, item[1].draft.sources)
    )
    with CompilerProcess(settings) as compiler:
        for key, (file, draft) in recorded:
            answers, fault = compiler.ask(Verify(), [draft])
            lifted = replace(draft.kernel, reason=f"generating it failed: {fault.message}") if fault else answers[0]
            if lifted.source not in keys_by_source:
                collected.add_kernels(source_file(Path(file)), [lifted], license_)
            if lifted.source is not None:
                keys_by_source.setdefault(lifted.source, []).append(key)
    with forked_pool(recording, jobs) as map_in_pool:
        for position, judged in enumerate(map_in_pool(judge_kernel, keys_by_source.items())):
            place, entry = collected.kernels[position]
            collected.kernels[position] = CollectedKernel(place, replace(entry, launch=judged.launch))
            if with_inputs and judged.unused:
                collected.notes.append(f"arguments not used: {place} {entry.kernel.name}: {judged.unused}")
            on_progress(position + 1, len(keys_by_source))
    return collected
