"""Things that go wrong in a fleet, done to real processes and servers."""

import os
import signal
import time
from contextlib import suppress

from warpmill.producer.broker import KEY_PREFIX
from warpmill.producer.dispatch import TASK, celery_app

LEASE = 4


class Chaos:
    """Keeps one worker on each queue, as a supervisor would. Only a fault that ends a worker replaces it."""

    def __init__(self, fleet, dice, queues=("cpu",), slots=1, options=()):
        self.fleet, self._dice, self._slots, self._options = fleet, dice, slots, options
        self.workers = {queue: self._worker(queue) for queue in queues}

    def _worker(self, queue):
        return self.fleet.worker(queue, *self._options, lease=LEASE, slots=self._slots)

    def _victim(self):
        return self._dice.choice(list(self.workers.items()))

    def _signal(self, pids, number):
        for pid in pids:
            with suppress(ProcessLookupError):
                os.kill(pid, number)

    def kill_compile_process(self):
        pool = self.fleet.children(self._victim()[1].pid)
        theirs, commands = [pid for child in pool for pid in self.fleet.children(child)], self.fleet.processes()
        compilers = [pid for pid in theirs if "compiler.child.server" in commands.get(pid, [""])[0]]
        self._signal(compilers[:1], signal.SIGKILL)

    def kill_pool_child(self):
        self._signal(self.fleet.children(self._victim()[1].pid)[:1], signal.SIGKILL)

    def kill_worker(self):
        queue, worker = self._victim()
        worker.kill()
        worker.wait()
        self.workers[queue] = self._worker(queue)

    def kill_worker_and_all_its_processes(self):
        queue, worker = self._victim()
        self._signal(self.fleet.family(worker.pid), signal.SIGKILL)
        worker.wait()
        self.workers[queue] = self._worker(queue)

    def terminate_worker(self):
        queue, worker = self._victim()
        worker.terminate()
        worker.wait(120)
        self.workers[queue] = self._worker(queue)

    def freeze_worker(self):
        family = self.fleet.family(self._victim()[1].pid)
        self._signal(family, signal.SIGSTOP)
        time.sleep(LEASE + 2)
        self._signal(family, signal.SIGCONT)

    def restart_redis_empty(self):
        self.fleet.redis.stop(signal.SIGKILL)
        time.sleep(2)
        self.fleet.redis.start()

    def flush_redis(self):
        self.fleet.redis.client().flushall()

    def freeze_redis(self):
        self.fleet.redis.send(signal.SIGSTOP)
        time.sleep(7)
        self.fleet.redis.send(signal.SIGCONT)

    def restart_postgres(self):
        # An immediate shutdown, from which it must recover as from a crash.
        self.fleet.postgres.stop(signal.SIGQUIT)
        time.sleep(2)
        self.fleet.postgres.start()

    def double_messages(self):
        client = self.fleet.redis.client()
        with celery_app(self.fleet.redis.url) as app:
            for queue in self.workers:
                for message in client.lrange(KEY_PREFIX + queue, 0, -1):
                    client.rpush(KEY_PREFIX + queue, message)
                # The first chunks too, which are running or done.
                for chunk in range(1, 5):
                    message = {"chunk": chunk, "job": 1, "target": "cpu", "seeds": "0-0"}
                    app.send_task(TASK, kwargs=message, queue=queue)


FAULTS = [name for name in vars(Chaos) if not name.startswith("_")]
