"""A process that judges answers for a scorer. The reference is Python, so threads would take turns at it."""

import os
import signal
import socket
import subprocess
import sys
from contextlib import closing, suppress
from multiprocessing.connection import Connection

from warpmill.compiler.protocol import Gpu, MachineError
from warpmill.errors import WarpmillError
from warpmill.scoring.examiner import Examiner, Rules
from warpmill.scoring.protocol import Limits
from warpmill.scoring.questions import Judgement, Question


class Slot:
    """Our side of it. It is no child of `multiprocessing`, which would import the caller's script again."""

    def __init__(self, limits: Limits, gpu: tuple[int, Gpu] | None) -> None:
        self._setup = limits, gpu
        self._process: subprocess.Popen[bytes] | None = None
        # Whose launches it has made already.
        self.last_question: Question | None = None

    def _start(self) -> None:
        ours, theirs = socket.socketpair()
        with theirs:
            # A session of its own keeps a terminal's Ctrl-C away.
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__, str(theirs.fileno())],
                stdin=subprocess.DEVNULL,
                env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},
                pass_fds=[theirs.fileno()],
                start_new_session=True,
            )
        self._connection = Connection(ours.detach())
        self._connection.send(self._setup)

    def judge(self, question: Question, code: str, rules: Rules) -> Judgement:
        if self._process is None or self._process.poll() is not None:
            self._start()
        self.last_question, connection = question, self._connection
        try:
            connection.send((question, code, rules))
            outcome: Judgement | WarpmillError = connection.recv()
        except (EOFError, OSError):
            self.close()
            raise MachineError("a process of the scorer was killed; is the machine short of memory?") from None
        if isinstance(outcome, WarpmillError):
            raise outcome
        return outcome

    def close(self) -> None:
        process, self._process = self._process, None
        if process is not None:
            process.terminate()
            process.wait()


def main(descriptor: str) -> None:
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    connection = Connection(int(descriptor))
    with suppress(EOFError, ConnectionError), closing(Examiner(*connection.recv())) as examiner:
        while True:
            request = connection.recv()
            try:
                connection.send(examiner.judge(*request))
            except WarpmillError as error:
                connection.send(error)


if __name__ == "__main__":
    main(*sys.argv[1:])
