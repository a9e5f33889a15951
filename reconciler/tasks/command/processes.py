"""Runs a command below a keeper, so that all of its processes end with it."""

import marshal
import os
import select
import socket
import subprocess
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from reconciler.errors import TaskError
from reconciler.tasks.command import keeper
from reconciler.tasks.command.groups import Descriptors, ProcessGroup

_LONGEST_ANSWER = 65_536
_idle: dict[Descriptors, list["_Keeper"]] = {}
"""A keeper takes longer to start than most commands do, so a worker keeps its own for the next."""


class KeeperLost(BaseException):
    """A keeper was killed, so its processes are now the worker's, which must end them and itself."""


class _Keeper:
    def __init__(self, held: Descriptors) -> None:
        self.socket, theirs = socket.socketpair()
        with theirs:
            descriptors = (theirs.fileno(), *held)
            self.process = subprocess.Popen(
                [sys.executable, "-I", "-S", keeper.__file__, *map(str, descriptors)],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                pass_fds=descriptors,
                process_group=0,
            )


def _take_keeper(held: Descriptors) -> _Keeper:
    with suppress(IndexError):
        while True:
            if (idle := _idle.setdefault(held, []).pop()).process.poll() is None:
                return idle
            idle.socket.close()
    keeper.adopt_orphans()
    return _Keeper(held)


class Process:
    """Its standard output and error are both `output`."""

    def __init__(
        self, arguments: Sequence[str], folder: Path, environment: Mapping[str, str], held: Descriptors
    ) -> None:
        self._held = held
        self._keeper: _Keeper | None = _take_keeper(held)
        # The group is all that other systems offer, and ends the command if its keeper and worker both die.
        self._group = ProcessGroup(held)
        request = marshal.dumps((list(arguments), str(folder), dict(environment), self._group.id))
        reading, writing = os.pipe()
        self.output = os.fdopen(reading, encoding="utf-8", errors="replace")
        with suppress(OSError):  # `wait` finds the keeper dead.
            socket.send_fds(self._keeper.socket, [keeper.RUN], [writing])
        os.close(writing)
        self._send(len(request).to_bytes(4) + request)

    def terminate(self) -> None:
        """Sends SIGTERM to each of its processes. Called from another thread."""
        self._send(keeper.TERMINATE)

    def wait(self, seconds: float | None) -> int | None:
        """Returns once all of its processes have gone: the exit code, or None where time ran out."""
        assert self._keeper
        own, answer = self._keeper, b""
        try:
            is_in_time = bool(select.select([own.socket], [], [], seconds)[0])
            if not is_in_time:
                self._send(keeper.KILL)
            with suppress(OSError):
                answer = own.socket.recv(_LONGEST_ANSWER)
        finally:
            self._group.kill()
        self._keeper = None
        if not answer:
            raise KeeperLost
        _idle[self._held].append(own)
        ending: int | str = marshal.loads(answer)
        if isinstance(ending, str):
            raise TaskError(f"the command could not start: {ending}")
        return ending if is_in_time else None

    def end(self) -> None:
        """Kills it, unless it has been waited for."""
        if self._keeper:
            self.wait(0)

    def _send(self, message: bytes) -> None:
        if own := self._keeper:
            with suppress(OSError):
                own.socket.sendall(message)
