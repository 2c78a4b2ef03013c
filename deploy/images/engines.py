"""The programs that can build and run an image: Docker, Podman and buildah."""

import shutil
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path


def output(*command: str | Path) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout.strip()


@dataclass(frozen=True)
class Engine:
    """Docker or Podman, which take the same commands."""

    name: str

    def works(self) -> bool:
        """Whether it is installed and answers. Docker's client is often there without its engine."""
        return bool(shutil.which(self.name)) and not subprocess.run([self.name, "info"], capture_output=True).returncode

    def build(self, context: Path, dockerfile: Path, tag: str, options: Sequence[str] = ()) -> None:
        subprocess.run([self.name, "build", *options, "--file", dockerfile, "--tag", tag, context], check=True)

    def run(self, image: str, program: str, *arguments: str) -> None:
        """Run a program in a new container, as the image's user and without a network."""
        options = ("--rm", "--network", "none", "--entrypoint", program)
        subprocess.run([self.name, "run", *options, image, *arguments], check=True)


class Buildah(Engine):
    """buildah in a chroot, which needs no daemon and no container runtime."""

    def build(self, context: Path, dockerfile: Path, tag: str, options: Sequence[str] = ()) -> None:
        super().build(context, dockerfile, tag, ("--isolation", "chroot", *options))

    def run(self, image: str, program: str, *arguments: str) -> None:
        """Run a program in a new container, as the image's user. A chroot has this machine's network."""
        container = output(self.name, "from", "--pull-never", image)
        try:
            subprocess.run(
                [self.name, "run", "--isolation", "chroot", container, "--", program, *arguments], check=True
            )
        finally:
            output(self.name, "rm", container)


ENGINES = {engine.name: engine for engine in (Engine("docker"), Engine("podman"), Buildah("buildah"))}
