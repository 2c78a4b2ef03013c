"""The command that checks a machine, and says how to mend what fails."""

from collections.abc import Callable
from typing import TYPE_CHECKING

import typer

from warpmill.cli import options as o
from warpmill.errors import WarpmillError

if TYPE_CHECKING:
    from warpmill.settings import Settings

_REINSTALL = "install warpmill again in a fresh virtual environment, on Linux, with room in WARPMILL_SCRATCH_DIR"


def doctor(db: o.Db = None, broker: o.Broker = None) -> None:
    """Check Warp, the GPUs, the database and the broker, and take a kernel through each target."""
    settings = o.settings_from(db, broker)
    checks: list[tuple[str, Callable[[Settings], str], str]] = [
        ("Warp", _warp, _REINSTALL),
        ("GPU", _gpus, _REINSTALL),
        ("database", _database, "start the server, or correct --db or WARPMILL_DATABASE_URL"),
        ("broker", _broker, "start Redis, or correct --broker or WARPMILL_BROKER_URL"),
        ("cpu kernel", lambda given: _kernel(given, "cpu"), _REINSTALL),
        ("cuda kernel", lambda given: _kernel(given, "cuda"), "mend the above first; then check `nvidia-smi`"),
    ]
    failed = False
    for name, check, remedy in checks:
        try:
            print(f"ok    {name}: {check(settings)}", flush=True)
        except WarpmillError as error:
            print(f"FAIL  {name}: {error}\n      to mend it: {remedy}", flush=True)
            failed = True
    raise typer.Exit(int(failed))


def _warp(settings: "Settings") -> str:
    from warpmill.worker.child import Child

    with Child(settings, every_gpu=True) as child:
        found = child.platform
    archs = f"for sm_{found.archs[0]} to sm_{found.archs[-1]}" if found.archs else ""
    return f"{found.warp}; NVRTC {found.nvrtc or 'missing'} {archs}; CUDA driver {found.driver or 'none'}"


def _gpus(settings: "Settings") -> str:
    from warpmill.worker.devices import NEEDS, usable_gpus

    cards = ", ".join(f"{index}: {gpu.name} (sm_{gpu.arch})" for index, gpu in usable_gpus(settings).items())
    return cards or f"none, so CUDA is run on the host and a gpu worker needs --no-device. {NEEDS}"


def _database(settings: "Settings") -> str:
    from warpmill.models.database import Database
    from warpmill.models.schema import REVISIONS, open_database

    file = Database(settings.database_url).file
    if file is not None and not file.exists():
        if not file.parent.is_dir():
            raise WarpmillError(f"there is no folder {file.parent}")
        return f"{file} will be made on first use"
    return f"{open_database(settings.database_url).label}, schema {REVISIONS[-1]}"


def _broker(settings: "Settings") -> str:
    from warpmill.dispatch import Dispatcher
    from warpmill.settings import masked

    if settings.broker_url is None:
        return "not set; only a fleet needs one"
    return f"{masked(settings.broker)}, {sum(Dispatcher(settings.broker).queue_lengths().values())} messages waiting"


def _kernel(settings: "Settings", target: str) -> str:
    from warpmill.kernels.fingerprint import describe
    from warpmill.kernels.selection import DEFAULT_ARCH
    from warpmill.models.records import ChunkResult
    from warpmill.worker.child import Child
    from warpmill.worker.devices import usable_gpus
    from warpmill.worker.isolation import CANARY
    from warpmill.worker.pipeline import Order, prove

    result = ChunkResult([])
    with Child(settings, next(iter(usable_gpus(settings)), None) if target == "cuda" else None) as child:
        prove([describe(CANARY)], Order(target, "run", DEFAULT_ARCH), child, result)
    for failure in result.failures:
        raise WarpmillError(f"failed at {failure.stage}: {failure.message}")
    (sample,) = result.samples
    verdict = f"forward {sample.forward_check}, backward {sample.backward_check}, on {sample.checked_on}"
    if (sample.forward_check, sample.backward_check) != ("passed", "passed"):
        raise WarpmillError(f"{verdict}: {sample.detail}")
    return verdict
