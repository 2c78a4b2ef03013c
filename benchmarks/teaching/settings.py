"""The experiment's settings and its folder. The learners read them too, so this imports only the standard library."""

import json
import sys
from dataclasses import asdict, dataclass
from typing import NamedTuple

# Warp's IR, and standalone code.
TASKS = ("forward", "standalone")


@dataclass(frozen=True)
class Settings:
    model: str = "HuggingFaceTB/SmolLM2-135M"
    target: str = "cuda"
    # What each model reads in training: prompts, completions and end tokens. The loss is on the last two alone.
    tokens: int = 300_000
    # A kernel is used only if both of its tasks fit, prompt and right answer together.
    context: int = 2048
    # How many kernels are generated, and of which sizes. A tenth of them are held out.
    kernels: int = 1100
    sizes: str = "small"
    libraries: str = "mujoco_warp,warp.examples"
    # The most questions about generated kernels, and about real ones.
    questions: int = 50
    real_questions: int = 30
    # The rank of the LoRA adapters, which spare the weights' gradients. 0 trains every weight.
    rank: int = 32
    rate: float = 2e-3
    # The most tokens in a training step, which has at least one row.
    batch: int = 1
    # How many questions are answered at once.
    at_once: int = 27
    # An answer is cut off at this many times the length of the right one.
    patience: float = 1.5


PRESETS = {
    "cpu": Settings(),
    "gpu": Settings(
        tokens=30_000_000,
        context=4096,
        kernels=25_000,
        sizes="small:3,medium",
        questions=300,
        real_questions=300,
        rank=0,
        rate=1e-3,
        batch=16_384,
        at_once=128,
    ),
    "smoke": Settings(
        tokens=2100,
        kernels=60,
        libraries="warp.examples.core.example_wave",
        questions=1,
        real_questions=1,
        patience=0.05,
    ),
}


class Learner(NamedTuple):
    task: str
    is_trained: bool

    @property
    def name(self):
        return self.task if self.is_trained else f"{self.task}-untrained"


# The longest jobs come first.
LEARNERS = [Learner(task, is_trained) for is_trained in (True, False) for task in TASKS]


def fix_settings(work, settings):
    """Record the settings in a new folder. Exit if the folder was begun with others."""
    work.mkdir(parents=True, exist_ok=True)
    if not (work / "settings.json").exists():
        write_lines(work / "settings.json", [asdict(settings)])
    stored = asdict(read_settings(work))
    if changed := [f"--{name} {value}" for name, value in stored.items() if getattr(settings, name) != value]:
        sys.exit(f"{work} was begun with {' '.join(changed)}; give the same again, or another --work")


def read_settings(work):
    return Settings(**read_lines(work / "settings.json")[0])


def read_lines(path):
    """Read a JSON Lines file. A missing one has no rows."""
    return [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []


def write_lines(path, rows):
    """Write a JSON Lines file whole or not at all, so that a file's presence shows that its step is done."""
    partial = path.with_suffix(".partial")
    partial.write_text("".join(f"{json.dumps(row)}\n" for row in rows))
    partial.replace(path)
