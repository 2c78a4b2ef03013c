"""Builds a stand-in for Python's official image where no registry can be reached: Debian with conda-forge's Python."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

from deploy.images.engines import Engine

TAG = "localhost/warpmill-stand-in"
_CERTIFICATES = "/etc/ssl/certs/ca-certificates.crt"
_DOCKERFILE = f"""FROM scratch
COPY root /
ENV PATH=/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin LANG=C.UTF-8 PIP_CERT={_CERTIFICATES}
"""


def build_stand_in(engine: Engine) -> str:
    """Build the image, and return its tag."""
    if os.geteuid() != 0 or not all(map(shutil.which, ("debootstrap", "micromamba"))):
        raise SystemExit("A stand-in for the base image needs root, debootstrap and micromamba.")
    with tempfile.TemporaryDirectory(prefix="warpmill-stand-in-") as folder:
        context = Path(folder)
        root = context / "root"
        subprocess.run(["debootstrap", "--variant=minbase", "bookworm", root], check=True, stdout=subprocess.DEVNULL)
        for unwanted in ("usr/local", "var/cache/apt/archives", "dev"):
            shutil.rmtree(root / unwanted)
        place = ("--prefix", root / "usr/local", "--relocate-prefix", "/usr/local", "--always-copy")
        packages = ("--override-channels", "--channel", "conda-forge", "python=3.12", "pip")
        subprocess.run(["micromamba", "create", "--yes", "--quiet", *place, *packages], check=True)
        # A network without a registry usually has a mirror of PyPI, whose certificate only this machine trusts.
        trusted = root / _CERTIFICATES.lstrip("/")
        trusted.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(_CERTIFICATES, trusted)
        (context / "Dockerfile").write_text(_DOCKERFILE)
        engine.build(context, context / "Dockerfile", TAG)
    return TAG
