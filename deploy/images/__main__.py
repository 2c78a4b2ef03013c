"""Build both images, and run a job and score answers in each."""

import argparse
import shlex
import subprocess
from pathlib import Path

from deploy.images.engines import ENGINES, Engine
from deploy.images.stand_in import build_stand_in

ROOT = Path(__file__).parents[2]
DOCKERFILES = {"warpmill": "Dockerfile", "warpmill-gpu": "Dockerfile.gpu"}


def choose_engine(name: str | None) -> Engine:
    names = [name] if name else list(ENGINES)
    for each in names:
        if ENGINES[each].works():
            return ENGINES[each]
    raise SystemExit(
        f"No working {' or '.join(names)} was found. `apt-get install buildah` gives one without a daemon."
    )


def build_and_try(engine: Engine, stand_in: bool) -> None:
    options = ["--build-arg", f"BASE={build_stand_in(engine)}"] if stand_in else []
    for image, dockerfile in DOCKERFILES.items():
        try:
            engine.build(ROOT, ROOT / dockerfile, image, options)
        except subprocess.CalledProcessError:
            advice = "" if stand_in else " If no registry can be reached, try `make images STAND_IN=1`."
            raise SystemExit(f"{engine.name} could not build {dockerfile}.{advice}") from None
        try:
            engine.run(image, "python", "-c", Path(__file__).with_name("trial.py").read_text())
        except subprocess.CalledProcessError:
            raise SystemExit(f"The image {image} was built, but failed its trial.") from None
    base = ", on a stand-in for their base" * stand_in
    print(f"Built {' and '.join(DOCKERFILES)} with {engine.name}{base}. Each has run a job and scored answers.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--engine", choices=ENGINES, help="default: the first that works")
    parser.add_argument("--stand-in", action="store_true", help="make the base image here, without a registry")
    given = parser.parse_args()
    try:
        build_and_try(choose_engine(given.engine), given.stand_in)
    except subprocess.CalledProcessError as error:
        raise SystemExit(f"This command failed: {shlex.join(map(str, error.cmd))}") from None


if __name__ == "__main__":
    main()
