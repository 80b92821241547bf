"""An object in a process of its own, which is stopped between calls.

Idle engines spin, and would take cores from the one whose turn it is.
"""

import multiprocessing
import os
import signal
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import Any


class EngineError(Exception):
    """The engine refused the model, or died."""


class Remote:
    """The object is `make(*arguments)`, which runs as part of the first call."""

    def __init__(self, make: Callable[..., object], *arguments: object) -> None:
        context = multiprocessing.get_context("spawn")
        self._pipe, far_end = context.Pipe()
        self._process = context.Process(target=_serve, args=(far_end, make, arguments), daemon=True)
        self._process.start()
        far_end.close()

    def call(self, method: str, *arguments: object) -> Any:
        try:
            self._signal(signal.SIGCONT)
            self._pipe.send((method, arguments))
            answer = self._pipe.recv()
        except (EOFError, OSError):
            self._process.join()
            raise EngineError(f"died with status {self._process.exitcode}") from None
        if isinstance(answer, EngineError):
            raise answer
        self._signal(signal.SIGSTOP)
        return answer

    def close(self) -> None:
        self._process.kill()
        self._process.join()
        self._pipe.close()

    def _signal(self, number: signal.Signals) -> None:
        assert self._process.pid is not None
        os.kill(self._process.pid, number)


def _serve(pipe: Connection, make: Callable[..., object], arguments: tuple[object, ...]) -> None:
    # Engines log as they please. Their failures come back through the pipe.
    for stream in (1, 2):
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
    served = None
    try:
        while True:
            method, values = pipe.recv()
            served = served or make(*arguments)
            pipe.send(getattr(served, method)(*values))
    except Exception as error:
        pipe.send(EngineError(" ".join(str(error).split())))
