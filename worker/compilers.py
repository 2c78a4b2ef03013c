"""The compiler processes of one pool process: one for generated kernels, and one in the sandbox for all others."""

from warpmill.compiler.process import CompilerProcess
from warpmill.system.settings import Settings


class Compilers:
    """Without `sandbox`, every kernel is trusted as the user's own code is."""

    def __init__(self, settings: Settings, gpu: int | None, sandbox: bool = True) -> None:
        self.trusted = CompilerProcess(settings, gpu)
        self._confined = CompilerProcess(settings, gpu, sandboxed=True) if sandbox else self.trusted
        self._confined_job: int | None = None

    def for_foreign_code(self, job_id: int) -> CompilerProcess:
        """Give the process for a job's kernels that warpmill did not generate.

        Each job gets a new one, so that one job's code can neither read nor alter another's.
        """
        if job_id != self._confined_job and self._confined.sandboxed:
            self._confined.close()
        self._confined_job = job_id
        return self._confined

    def close(self) -> None:
        self.trusted.close()
        self._confined.close()
