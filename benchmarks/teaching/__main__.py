"""What a small model learns from the same number of tokens of each kind of row.

It is fine-tuned to write a kernel's forward C++, and its answers are scored by running them. The stages are `data`,
`train`, `answer` and `score`. They meet only in the folder --work, so `train` and `answer`, which need torch,
transformers and a GPU but not warpmill, can run on another machine. --parents and --libraries must be installed.
"""

from pathlib import Path

from benchmarks.common import options


def main():
    given = options(
        __doc__,
        stages="data,train,answer,score",
        work=Path("teaching"),
        sets="v2,v2-derived",
        model="HuggingFaceTB/SmolLM2-135M",
        context=4096,
        tokens=40_000_000,
        batch=16_384,
        rate=1e-3,
        compile=1,
        kernels=28_000,
        derived=8_000,
        parents="newton",
        libraries="warp.examples,mujoco_warp",
        questions=100,
    )
    stages, sets = given.stages.split(","), given.sets.split(",")
    if "data" in stages:
        from benchmarks.teaching.data import make

        make(given)
    for name in sets if "train" in stages else ():
        from benchmarks.teaching.training import train

        train(given, name)
    for name in sets if "answer" in stages else ():
        from benchmarks.teaching.answering import answer

        answer(given, name)
    if "score" in stages:
        from benchmarks.teaching.scoring import score

        score(given, sets)


if __name__ == "__main__":
    main()
