"""Runs `warpmill` commands in forks of a Python that has done the imports, which are most of a short command's time.

Each command is still a process of its own, with its own arguments, environment, folder and streams, and it imports the
command line itself. A line of JSON on stdin asks for one, and its exit status is the reply.
"""

import gc
import importlib
import json
import os
import runpy
import signal
import sys

MODULES = """
    alembic.command alembic.config celery jinja2 numpy pandas psycopg pyarrow.parquet pydantic_settings redis
    rich.progress sqlalchemy sqlalchemy.dialects.postgresql sqlalchemy.dialects.sqlite typer
    warpmill.dataset.export warpmill.ingest.collect warpmill.producer.submit warpmill.scoring.evaluation
    warpmill.worker.local
"""


def become(command):
    os.chdir(command["cwd"])
    os.environ.clear()
    os.environ.update(command["env"])
    for descriptor, path in enumerate(command["streams"]):
        opened = os.open(path, os.O_RDWR)
        os.dup2(opened, descriptor)
        os.close(opened)
    sys.argv[1:] = command["args"]
    signal.alarm(command["timeout"])


def serve():
    """Answer requests until there are no more, and return False. In a fork, return True to have its command run."""
    for line in sys.stdin:
        if not (child := os.fork()):
            become(json.loads(line))
            return True
        print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)
    return False


if __name__ == "__main__":
    # As the command sets it, before NumPy starts its threads.
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    for name in MODULES.split():
        importlib.import_module(name)
    # Otherwise a fork's first collection would copy every page.
    gc.freeze()
    if serve():
        runpy.run_module("warpmill", run_name="__main__")
