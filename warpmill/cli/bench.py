"""The `bench` command, which asks a model the frozen questions and scores its answers."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Option

from warpmill.cli import options as o
from warpmill.cli.scoring import Submit, pool_from
from warpmill.errors import WarpmillError

if TYPE_CHECKING:
    from warpmill.scoring.bench.asking import Server
    from warpmill.scoring.bench.questions import BenchQuestion
    from warpmill.scoring.bench.responses import Reply
    from warpmill.scoring.bench.results import Answered
    from warpmill.scoring.bench.transcript import Transcript


def bench(
    model: Annotated[str, Option(metavar="NAME", help="The model's name on the server.")],
    base_url: Annotated[str, Option(metavar="URL", help="An OpenAI-compatible server: http://127.0.0.1:8000/v1.")],
    version: Annotated[
        int | None, Option("--set", metavar="N", help="Which frozen set of questions. [default: the newest]")
    ] = None,
    answers: Annotated[
        Path | None, Option(metavar="FILE", help="Where answers are kept. [default: bench-NAME-HASH.jsonl]")
    ] = None,
    limit: Annotated[int | None, Option(metavar="N", min=1, help="Ask only the first N questions, as a trial.")] = None,
    concurrency: Annotated[int, Option(metavar="N", min=1, max=1024, help="How many requests are sent at once.")] = 8,
    temperature: Annotated[
        float, Option(metavar="T", min=0, max=2, callback=o.a_number, help="The sampling temperature.")
    ] = 0.0,
    max_tokens: Annotated[
        int | None, Option(metavar="N", min=1, help="The most tokens in an answer. [default: the server's]")
    ] = None,
    no_chat: Annotated[bool, Option("--no-chat", help="Use /completions, for a base model.")] = False,
    request_timeout: Annotated[
        int, Option(metavar="SECONDS", min=1, max=86_400, help="The time limit for one request.")
    ] = 600,
    as_json: o.Json = False,
    no_sandbox: o.NoSandbox = False,
    jobs: o.Jobs = None,
    device: o.Device = None,
    no_device: o.NoDevice = False,
    submit: Submit = False,
    db: o.Db = None,
    broker: o.Broker = None,
) -> None:
    """Ask a model the benchmark's frozen questions, and score its answers.

    The server's key is read from OPENAI_API_KEY. There is a score only once every question has an answer.
    Until then, the same command asks those that have none.
    """
    import json
    from contextlib import closing

    from warpmill.cli.progress import note, progress_bar
    from warpmill.scoring.bench.asking import Sampling, Server
    from warpmill.scoring.bench.questions import frozen_set, require_their_warp
    from warpmill.scoring.bench.results import report
    from warpmill.scoring.bench.transcript import Transcript, usual_path

    sampling = Sampling(model=model, chat=not no_chat, temperature=temperature, max_tokens=max_tokens)
    settings, server = o.settings_from(db, broker), Server(base_url, sampling, concurrency, request_timeout)
    asked = frozen_set(version)
    require_their_warp(asked.questions[:limit])
    path = answers or usual_path(server, asked.hash)
    with closing(pool_from(settings, jobs, submit, device, no_device, no_sandbox=no_sandbox)) as pool:
        answered = _ask(server, asked.questions[:limit], Transcript(path, asked.hash, sampling))
        with progress_bar("scored") as update:
            document = report(asked, answered, sampling, pool, update)
    if unscored := document["unscored_questions"]:
        note(f"warning: {unscored:,} questions cannot be run on this machine, and count as failed; --json says why")
    print(json.dumps(document) if as_json else as_text(document))


def _ask(server: "Server", questions: "Sequence[BenchQuestion]", transcript: "Transcript") -> "Answered":
    """Ask what the transcript has no reply to yet, and keep each reply. Raise unless every question then has one."""
    from warpmill.cli.display import printable
    from warpmill.cli.progress import note, progress_bar

    waiting = [question for question in questions if not transcript.reply_to(question)]
    done = len(questions) - len(waiting)
    note(
        f"{done:,} answers are in {transcript.path}; delete it to ask anew"
        if done
        else f"answers go to {transcript.path}"
    )
    with progress_bar("answered") as update:

        def keep(question: "BenchQuestion", reply: "Reply") -> None:
            nonlocal done
            transcript.add(question, reply)
            update(done := done + 1, len(questions))

        try:
            faults = server.ask(waiting, keep)
        except KeyboardInterrupt:
            note("stopped; the same command goes on from here")
            raise typer.Exit(1) from None
    if faults:
        why = printable(Counter(faults).most_common(1)[0][0])
        raise WarpmillError(
            f"no score: {server.base_url} left {len(questions) - done:,} of {len(questions):,} questions unanswered: "
            f"{why}\nOnce the server can answer, run the same command again. It asks only those questions. "
            "A long prompt may need a larger context, and a slow reply a larger --request-timeout."
        )
    return [(question, reply) for question in questions if (reply := transcript.reply_to(question))]


def as_text(document: dict[str, Any]) -> str:
    from warpmill.cli.display import table
    from warpmill.scoring.bench.results import GROUPS

    def line(label: str, rates: dict[str, Any]) -> tuple[object, ...]:
        interval = "{:.3f} to {:.3f}".format(*rates["confidence_interval"])
        return label, rates["questions"], f"{rates['compile_rate']:.3f}", f"{rates['pass_at_1']:.3f}", interval

    groups = [line(f"{by} {name}", rates) for by in GROUPS for name, rates in document[f"by_{by}"].items()]
    parts = [
        "{model} on warpmill's benchmark, version {set_version}, hash {set_hash}, scored on {device}".format(
            **document
        ),
        table([("", "questions", "compiled", "pass@1", "95% interval"), *groups, line("all", document)]),
        "{not_run:,} answers were not run, and count as failed; {truncated:,} hit a token limit".format(**document),
    ]
    return "\n\n".join(parts + ([] if document["whole_set"] else ["--limit left questions out, so do not cite this"]))
