"""`make fleet`: Postgres, Redis, a worker for each queue, and Flower, on loopback until Ctrl-C."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

from deploy.local.programs import install
from deploy.local.servers import Postgres, Redis
from warpmill.compiler.devices import usable_gpus
from warpmill.system.settings import Settings

ENV_FILE = Path(".fleet/env")


def _data_folder() -> Path:
    # Under root, Postgres runs as `nobody`, who may not be able to enter the checkout.
    default = "/var/lib/warpmill-fleet" if os.geteuid() == 0 else ENV_FILE.parent
    return Path(os.environ.get("FLEET_DIR") or default).resolve()


def main() -> None:
    install()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    folder, port = _data_folder(), os.environ.get("FLOWER_PORT") or "5555"
    folder.mkdir(parents=True, exist_ok=True)
    share = ["--concurrency", str(max(1, len(os.sched_getaffinity(0)) // 2))]
    commands = [
        ["worker", "--queue", "cpu", *share],
        ["worker", "--queue", "gpu", *share, *([] if usable_gpus(Settings()) else ["--no-device"])],
        ["flower", "--port", port],
    ]
    with Postgres(folder / "postgres") as postgres, Redis(folder / "redis") as redis:
        urls = {"WARPMILL_DATABASE_URL": postgres.url(), "WARPMILL_BROKER_URL": redis.url}
        ENV_FILE.parent.mkdir(exist_ok=True)
        # A file that is there already would keep its permissions.
        ENV_FILE.unlink(missing_ok=True)
        ENV_FILE.touch(mode=0o600, exist_ok=False)
        ENV_FILE.write_text("".join(f"export {name}={url}\n" for name, url in urls.items()))
        processes = [
            subprocess.Popen(
                [sys.executable, "-P", "-m", "warpmill", *command], env=os.environ | urls, start_new_session=True
            )
            for command in commands
        ]
        print(f"Flower is at http://127.0.0.1:{port}, and the rows are kept in {folder}. In another terminal:")
        print(f"  . {ENV_FILE} && .venv/bin/warpmill submit --count 200 --wait", flush=True)
        try:
            while all(process.poll() is None for process in processes):
                time.sleep(0.5)
            raise SystemExit("A process of the fleet ended, so the rest are stopped.")
        except KeyboardInterrupt:
            print("Stopping, once the workers have finished their chunks.")
        finally:
            # make passes a terminal's Ctrl-C on as SIGTERM, which must not cut the shutdown short.
            signal.signal(signal.SIGTERM, signal.SIG_IGN)
            for process in processes:
                process.terminate()
            for process in processes:
                process.wait()
            ENV_FILE.unlink()


if __name__ == "__main__":
    main()
