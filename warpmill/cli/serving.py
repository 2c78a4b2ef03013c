"""The `serve` command, which offers the scorer over HTTP."""

import signal
import sys
from pathlib import Path
from typing import Annotated

from typer import Option

from warpmill.cli import options as o
from warpmill.cli.fleet import LogJson
from warpmill.cli.scoring import InputSeed, Submit, Timeout, pool_from

# A batch takes a thread while it is scored. With --submit the threads only wait, so even one core needs this many.
_FEWEST_THREADS = 16


def serve(
    dataset: Annotated[Path, Option(metavar="DIR", help="An export made without --task.")],
    host: Annotated[str, Option(metavar="ADDRESS", help="Where to listen.")] = "127.0.0.1",
    port: Annotated[int, Option(metavar="P", min=0, max=65535, help="The port; 0 takes any that is free.")] = 8642,
    token_file: Annotated[
        Path | None, Option(metavar="FILE", help="Holds the token that callers need. [default: $WARPMILL_SERVE_TOKEN]")
    ] = None,
    queue: Annotated[
        int, Option(metavar="N", min=1, max=1_000_000, help="How many answers may wait or be scored at once.")
    ] = 8192,
    seed: InputSeed = 0,
    timeout: Timeout = 30.0,
    jobs: o.Jobs = None,
    device: o.Device = None,
    no_device: o.NoDevice = False,
    submit: Submit = False,
    log_json: LogJson = False,
    db: o.Db = None,
    broker: o.Broker = None,
) -> None:
    """Score answers over HTTP, for trainers: POST /score, OpenEnv and NeMo Gym.

    To listen beyond loopback it needs a token: WARPMILL_SERVE_TOKEN or --token-file.
    """
    # The server finishes its requests first, and then passes the signal on to this handler.
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: sys.exit(0))
    from contextlib import closing

    from warpmill.compiler.sandbox.entry import require_sandbox
    from warpmill.scoring.export import CachedExport
    from warpmill.scoring.questions import Rules
    from warpmill.scoring.server.queue import ScoringQueue
    from warpmill.scoring.server.running import Server, listen, read_token
    from warpmill.system.logs import start_logging
    from warpmill.system.usage import allow_many_files, cores

    settings = o.settings_from(db, broker, log_json=log_json)
    token = read_token(settings, token_file)
    with listen(host, port, token) as listener:
        if not submit:
            require_sandbox("A server never scores without it; with --submit, the fleet's workers do the scoring")
        export, hidden = CachedExport(dataset), (dataset, *([token_file] if token_file else []))
        start_logging(settings.log_json)
        allow_many_files()
        with closing(pool_from(settings, jobs, submit, device, no_device, hidden=hidden)) as pool:
            rules, threads = Rules(seed=seed, seconds=timeout), max(_FEWEST_THREADS, 2 * (jobs or cores()))
            Server(ScoringQueue(export, pool, rules, capacity=queue, threads=threads), token).run([listener])
