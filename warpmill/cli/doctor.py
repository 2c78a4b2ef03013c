"""Commands that set a machine up: `doctor`, which says how to fix what fails, and `db upgrade`."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from itertools import chain
from typing import TYPE_CHECKING

import typer

from warpmill.cli import options as o
from warpmill.errors import WarpmillError
from warpmill.records.targets import CUDA, NATIVE, TARGETS, Target

if TYPE_CHECKING:
    from warpmill.system.settings import Settings

_REINSTALL = "install warpmill again in a fresh virtual environment, on Linux, with room in WARPMILL_SCRATCH_DIR"
_FIX_THE_DRIVER = "repair or update NVIDIA's driver, or give --no-device to the commands that would use a card"
_FIX_THE_CARD = "free or reset that card, or leave it out with --device"

# A name, the function that checks and returns what it found, and how to fix a failure.
Check = tuple[str, Callable[["Settings"], str], str]


def doctor(db: o.Db = None, broker: o.Broker = None) -> None:
    """Check Warp, the GPUs, the sandbox, the database and the broker, and try a kernel on each target and each card."""
    settings = o.settings_from(db, broker)
    checks: list[Check] = [
        ("Warp", _warp, _REINSTALL),
        ("GPU", _gpus, _FIX_THE_DRIVER),
        ("sandbox", _sandbox, _REINSTALL),
        ("database", _database, "start the server, or correct --db or WARPMILL_DATABASE_URL"),
        ("broker", _broker, "start Redis, or correct --broker or WARPMILL_BROKER_URL"),
        *((f"{t} kernel", partial(_kernel, t, None), _REINSTALL) for t in TARGETS),
    ]
    failed = False
    for name, check, remedy in chain(checks, _card_checks(settings)):
        try:
            print(f"ok    {name}: {check(settings)}", flush=True)
        except WarpmillError as error:
            print(f"FAIL  {name}: {error}\n      to fix it: {remedy}", flush=True)
            failed = True
    raise typer.Exit(int(failed))


def _warp(settings: "Settings") -> str:
    from warpmill.checking.warp_trial import require_working_warp
    from warpmill.compiler.process import CompilerProcess

    require_working_warp(settings)
    with CompilerProcess(settings, every_gpu=True) as compiler:
        found = compiler.platform
    archs = f"for sm_{found.archs[0]} to sm_{found.archs[-1]}" if found.archs else ""
    return f"{found.warp}; NVRTC {found.nvrtc or 'missing'} {archs}; CUDA driver {found.driver or 'none'}"


def _gpus(settings: "Settings") -> str:
    from warpmill.compiler.devices import NEEDS, find_gpus

    gpus, driver_fault = find_gpus(settings)
    if driver_fault:
        raise WarpmillError(driver_fault)
    cards = ", ".join(
        f"{index}: {gpu.name} (sm_{gpu.arch}{', exclusive mode' * gpu.is_exclusive})" for index, gpu in gpus.items()
    )
    return cards or f"none, so CUDA is run on the host and a gpu worker needs --no-device. {NEEDS}"


def _sandbox(settings: "Settings") -> str:
    from warpmill.compiler.isolation import pass_canary
    from warpmill.compiler.process import CompilerProcess
    from warpmill.compiler.protocol import Build
    from warpmill.compiler.sandbox.entry import why_no_sandbox

    if reason := why_no_sandbox():
        return f"none, so a worker here takes only generated kernels, and scores nothing; {reason}"
    with CompilerProcess(settings, sandboxed=True) as compiler:
        pass_canary(compiler, Build(backend=NATIVE))
    return "Landlock and seccomp"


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
    from warpmill.producer.dispatch import Dispatcher

    if settings.broker_url is None:
        return "not set; only a fleet needs one"
    dispatcher = Dispatcher(settings.broker)
    dispatcher.require_access()
    return f"{dispatcher.label}, {sum(dispatcher.queue_lengths().values())} messages waiting"


def _card_checks(settings: "Settings") -> Iterator[Check]:
    from warpmill.compiler.devices import usable_gpus

    # An earlier check has reported why the cards cannot be listed.
    with suppress(WarpmillError):
        yield from ((f"GPU {gpu}", partial(_card, gpu), _FIX_THE_CARD) for gpu in usable_gpus(settings))


def _card(gpu: int, settings: "Settings") -> str:
    from warpmill.compiler.devices import prove_card
    from warpmill.compiler.sandbox.entry import why_no_sandbox

    verdict = _kernel(CUDA, gpu, settings)
    if why_no_sandbox():
        return verdict
    try:
        prove_card(settings, gpu, sandboxed=True)
    except WarpmillError as error:
        raise WarpmillError(f"{verdict}; but in the sandbox, {error}") from None
    return f"{verdict}; the sandbox reaches it"


def _kernel(target: Target, gpu: int | None, settings: "Settings") -> str:
    from warpmill.checking.checker import check_kernels
    from warpmill.compiler.canary import CANARY
    from warpmill.compiler.process import CompilerProcess
    from warpmill.records.fingerprint import describe
    from warpmill.records.results import CheckRequest
    from warpmill.records.states import Verdict

    request = CheckRequest(target=target, optimize=settings.optimize, has_gpu=gpu is not None)
    with CompilerProcess(settings, gpu) as compiler:
        results = check_kernels([describe(CANARY)], request, compiler)
    for failure in results.failures:
        raise WarpmillError(f"failed at {failure.stage}: {failure.message}")
    (check,) = results.checks
    verdict = f"forward {check.forward_check}, backward {check.backward_check}, on {check.device or check.backend}"
    if {check.forward_check, check.backward_check} != {Verdict.PASSED}:
        raise WarpmillError(f"{verdict}: {check.detail}")
    return verdict


database = typer.Typer(help="Look after the database.", no_args_is_help=True, rich_markup_mode=None)


@database.command()
def upgrade(db: o.Db = None, broker: o.UnusedBroker = None) -> None:
    """Create the schema, or bring it up to this version's."""
    from warpmill.models import schema
    from warpmill.models.database import Database

    before, latest = schema.upgrade(Database(o.settings_from(db).database_url)), schema.REVISIONS[-1]
    print(f"the schema is at {latest} already" if before == latest else f"the schema is now at {latest}")
