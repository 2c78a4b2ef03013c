"""The command that scores a model's answers."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from warpmill.cli import options as o


def evaluate(
    predictions: Annotated[Path, Argument(metavar="PREDICTIONS", help="JSON Lines of id, target, task, completion.")],
    dataset: Annotated[Path, Option(metavar="DIR", help="A plain export that holds those kernels.")],
    as_json: o.Json = False,
    no_sandbox: Annotated[bool, Option("--no-sandbox", help="Run the answers with your own rights.")] = False,
    timeout: Annotated[float, Option(metavar="SECONDS", min=1, max=3600, help="For one answer.")] = 30.0,
    jobs: o.Jobs = None,
    device: o.Device = None,
    no_device: o.NoDevice = False,
) -> None:
    """Score a model's answers by compiling and running them in a sandbox."""
    import json

    from warpmill.cli.display import note, progress_bar, scores_text
    from warpmill.evaluation.predictions import read_predictions
    from warpmill.evaluation.questions import count_relatives, read_questions
    from warpmill.evaluation.scores import scores
    from warpmill.evaluation.session import Setup, judge_all

    settings, answers = o.settings_from(None), read_predictions(predictions)
    questions = read_questions(dataset, answers, predictions)
    gpu = next(iter(o.gpus_from(settings, device, no_device, required=False).items()), None)
    setup = Setup(
        settings=settings, dataset=dataset, sandboxed=not no_sandbox, seconds=timeout, jobs=jobs or o.cores(), gpu=gpu
    )
    with progress_bar("answers") as update:
        verdicts = judge_all(answers, questions, setup, update)
    document = scores(answers, questions, verdicts, count_relatives(dataset, questions))
    if related := document["questions_with_relatives"]:
        note(
            f"warning: {related:,} of {document['questions']:,} questions have relatives in the split `derived`; "
            "a model that was trained on it has seen some of their code"
        )
    print(json.dumps(document) if as_json else scores_text(document))
