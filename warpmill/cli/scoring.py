"""The `eval` command, which scores a file of a model's answers."""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from warpmill.cli import options as o
from warpmill.errors import WarpmillError

if TYPE_CHECKING:
    from warpmill.scoring.scorer import Pool
    from warpmill.system.settings import Settings

Timeout = Annotated[
    float, Option(metavar="SECONDS", min=1, max=3600, callback=o.a_number, help="The time limit for one answer.")
]
InputSeed = Annotated[int, Option(metavar="S", help="The seed of the fresh inputs that answers are run on.")]
Submit = Annotated[bool, Option("--submit", help="Have the fleet's workers do the scoring.")]


def pool_from(
    settings: "Settings",
    jobs: int | None,
    submit: bool,
    device: str | None,
    no_device: bool,
    *,
    no_sandbox: bool = False,
    hidden: tuple[Path, ...] = (),
) -> "Pool":
    """Open the pool that the command's options ask for. No answer can read the `hidden` paths."""
    from warpmill.scoring.scorer import open_pool

    o.check_device(device, no_device)
    card = not no_device if device is None else device
    return open_pool(settings, jobs=jobs, sandbox=not no_sandbox, fleet=submit, device=card, hidden=hidden)


def evaluate(
    predictions: Annotated[Path, Argument(metavar="PREDICTIONS", help="JSON Lines of id, target, task, completion.")],
    dataset: Annotated[Path, Option(metavar="DIR", help="An export of those rows, made without --task.")],
    split: Annotated[str | None, Option(metavar="S,...", help="Score only the answers to these splits.")] = None,
    seed: InputSeed = 0,
    as_json: o.Json = False,
    no_sandbox: o.NoSandbox = False,
    timeout: Timeout = 30.0,
    jobs: o.Jobs = None,
    device: o.Device = None,
    no_device: o.NoDevice = False,
    submit: Submit = False,
    db: o.Db = None,
    broker: o.Broker = None,
) -> None:
    """Score a model's answers by compiling and running them in a sandbox."""
    from contextlib import closing

    from warpmill.cli.progress import note, progress_bar
    from warpmill.dataset.splits import SPLITS
    from warpmill.scoring.evaluation import Evaluation
    from warpmill.scoring.export import Export
    from warpmill.scoring.questions import Rules
    from warpmill.scoring.spool import open_spool

    splits = None if split is None else o.choices(split, SPLITS, "split")
    settings = o.settings_from(db, broker)
    with open_spool(settings.scratch_dir) as spool:
        evaluation = Evaluation(Export(dataset), spool)
        given, kept = evaluation.read(predictions, splits)
        if not kept:
            raise WarpmillError(f"none of the {given:,} answers in {predictions} is to a row of the split {split}")
        if kept < given:
            note(f"{given - kept:,} of {given:,} answers are to other splits, and are left out")
        pool = pool_from(settings, jobs, submit, device, no_device, no_sandbox=no_sandbox, hidden=(dataset,))
        with closing(pool), progress_bar("answers") as update:
            evaluation.score(pool, Rules(seed=seed, seconds=timeout), update)
        document = evaluation.summary()
        _warn_of_leaks(document)
        (_print_json if as_json else _print_text)(document, evaluation.results())


def _warn_of_leaks(document: dict[str, Any]) -> None:
    """Warn of questions that a model may have met in training."""
    from warpmill.cli.progress import note

    of_all = f"of {document['questions']:,} questions"
    if trained := document["questions_in_train"]:
        note(f"warning: {trained:,} {of_all} are in the split `train`; --split test scores only held-out rows")
    if related := document["questions_with_relatives"]:
        note(
            f"warning: {related:,} {of_all} have relatives in the split `derived`; "
            "a model that was trained on it has seen some of their code"
        )


def _print_json(document: dict[str, Any], results: Iterable[dict[str, Any]]) -> None:
    """Print the document with the key `results` added, one result at a time."""
    import json

    print(json.dumps(document).removesuffix("}"), '"results": [', sep=", ", end="")
    for position, result in enumerate(results):
        print(", " if position else "", json.dumps(result), sep="", end="")
    print("]}")


def _print_text(document: dict[str, Any], results: Iterable[dict[str, Any]]) -> None:
    from warpmill.cli.display import result_text, scores_text

    for result in results:
        print(result_text(result))
    print(f"\n{scores_text(document)}")
