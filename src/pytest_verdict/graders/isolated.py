"""Run what cannot be interrupted, a regex or a JSON Schema, in a process that can be ended.

Workers are reused, and each serves one thread at a time. A worker times its job itself, from when
its library is loaded, so a slow start on a busy machine is never taken for a runaway.
"""

import atexit
import json
import os
import subprocess
import sys
from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from typing import Any

from pytest_verdict.core.text import one_line
from pytest_verdict.graders.grader import unexecutable

SECONDS = 1.0

# By process id, since a forked child must not talk to its parent's workers.
_idle: defaultdict[int, list["_Worker"]] = defaultdict(list)


class _Worker:
    def __init__(self) -> None:
        self._process = subprocess.Popen(
            [sys.executable, "-I", "-S", str(Path(__file__).with_name("isolated_worker.py"))],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            encoding="ascii",
        )
        self.send(list(map(str, sys.path)))

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    def send(self, message: object) -> None:
        # A worker that has gone is found out by its silence.
        with suppress(OSError):
            print(json.dumps(message), file=self._process.stdin, flush=True)

    def receive(self) -> str:
        assert self._process.stdout is not None
        return self._process.stdout.readline()

    def close(self) -> None:
        with suppress(OSError), self._process:
            self._process.kill()
        self._process.wait()


def run_isolated(job: str, *arguments: object, subject: str, remedy: str) -> Any:
    """The result of a job of `worker.py`. `subject` and `remedy` word the errors."""
    worker = _take()
    try:
        worker.send([job, SECONDS, arguments])
        if not worker.receive():
            raise unexecutable(f"{subject} could not be run: {sys.executable} did not start it.")
        if not (line := worker.receive()):
            raise unexecutable(f"{subject} did not finish within {SECONDS:g} s.", remedy)
    except BaseException:
        worker.close()
        raise
    _idle[os.getpid()].append(worker)
    reply = json.loads(line)
    if "error" in reply:
        raise unexecutable(f"{subject} cannot be used: {one_line(reply['error'], 200)}.")
    return reply["result"]


def _take() -> _Worker:
    with suppress(IndexError):
        while not (worker := _idle[os.getpid()].pop()).alive:
            worker.close()
        return worker
    return _Worker()


@atexit.register
def _close_all() -> None:
    for worker in _idle.pop(os.getpid(), []):
        worker.close()
