"""One learner's process: train a model for its task, unless it is the untrained one, and have it answer."""

import sys
from pathlib import Path

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer
from transformers.utils.logging import disable_progress_bar

from benchmarks.teaching.answering import answer, unanswered
from benchmarks.teaching.settings import LEARNERS, read_settings
from benchmarks.teaching.training import DEVICE, train


def main(work, name):
    settings, learner = read_settings(work), next(each for each in LEARNERS if each.name == name)
    if not (work / "questions.jsonl").exists():
        sys.exit(f"{work} has no questions yet: the stage `data` comes first")
    if not unanswered(work, learner):
        return
    disable_progress_bar()
    torch.set_flush_denormal(True)
    tokenizer = AutoTokenizer.from_pretrained(settings.model)
    # On a CPU without instructions for bfloat16, that type is many times slower.
    model = AutoModelForCausalLM.from_pretrained(settings.model, dtype=torch.float32).to(DEVICE)
    if learner.is_trained:
        train(work, settings, learner.task, model, tokenizer)
    answer(work, settings, learner, model.to(torch.bfloat16) if DEVICE == "cuda" else model, tokenizer)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2])
