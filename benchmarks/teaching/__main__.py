"""What a small model learns from the same number of tokens of Warp's IR and of standalone code.

One copy of the model is fine-tuned on the task `forward`, and another on `standalone`, with the same generated kernels.
Each then answers held-out generated kernels and real ones, and so does the untrained model. The answers are run.

The stages are `data`, `learn` and `score`. Each keeps its results in the folder --work, so the same command goes on
after a stop. `learn` needs torch and transformers but not warpmill: --python names a Python that has them, or the stage
can run on another machine. It uses a GPU if there is one. The --libraries must be importable.

    --preset cpu      the default: about two hours on two cores
    --preset gpu      a hundred times the tokens, longer kernels, and every weight trained
    --preset smoke    a few minutes, only to see that it runs

Any other option overrides the preset; settings.py explains them.
"""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, fields
from pathlib import Path

from benchmarks.common import options
from benchmarks.teaching.settings import LEARNERS, PRESETS, Settings, fix_settings

STAGES = ("data", "learn", "score")


def learn(work, python, jobs):
    """Run the learners side by side, since a core for each is faster than all cores for one at a time."""
    threads = max(1, len(os.sched_getaffinity(0)) // jobs)
    # Otherwise malloc gives each large tensor back to the system, and the next one must fault its pages in again.
    keep_memory = dict.fromkeys(("MALLOC_MMAP_THRESHOLD_", "MALLOC_TRIM_THRESHOLD_"), str(1 << 30))
    env = os.environ | keep_memory | {"OMP_NUM_THREADS": str(threads), "TOKENIZERS_PARALLELISM": "false"}

    def run(learner):
        command = [python, "-m", "benchmarks.teaching.learner", work.resolve(), learner.name]
        return subprocess.run(command, env=env, cwd=Path(__file__).parents[2]).returncode

    with ThreadPoolExecutor(jobs) as pool:
        if any(list(pool.map(run, LEARNERS))):
            sys.exit(f"a learner failed. Does {python} have torch and transformers? The same command goes on from here")


def main():
    overrides = dict.fromkeys(each.name for each in fields(Settings))
    given = options(
        __doc__,
        work=Path("teaching"),
        preset="cpu",
        stages=",".join(STAGES),
        python=sys.executable,
        jobs=0,
        **overrides,
    )
    stages = given.stages.split(",")
    if given.preset not in PRESETS or not set(stages) <= set(STAGES):
        sys.exit(f"the presets are {', '.join(PRESETS)}, and the stages are {', '.join(STAGES)}")
    preset = asdict(PRESETS[given.preset])
    try:
        settings = Settings(**{name: type(usual)(getattr(given, name) or usual) for name, usual in preset.items()})
    except ValueError as error:
        sys.exit(f"an option has a bad value: {error}")
    if settings.tokens < settings.context:
        sys.exit("--tokens must be at least --context, or it may have no room for a row")
    fix_settings(given.work, settings)
    if "data" in stages:
        from benchmarks.teaching.data import make

        make(given.work, settings)
    if "learn" in stages:
        learn(given.work, given.python, given.jobs or (1 if given.preset == "gpu" else 2))
    if "score" in stages:
        from benchmarks.teaching.scoring import score

        score(given.work)


if __name__ == "__main__":
    main()
