"""The rule that says how long a holder may believe in its lease. Any thread may ask."""

import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from ._clock import now
from ._errors import Error
from ._values import Ended


@dataclass(frozen=True, kw_only=True)
class Renewal:
    """A renewal, after which the lease was safe for `remaining` seconds; or a failed attempt; or the lease's end."""

    remaining: float
    # Why the attempt failed. The lease is still held, and another attempt follows.
    error: Error | None = None
    # Set in the last event, and in no other.
    ended: Ended | None = None


def deadline(sent: float, valid_for: float) -> float:
    """A sidecar starts its count after the send. The margin is for two clocks that each run 1% off, and for timers."""
    return sent + valid_for * 0.98 - 0.01


class Tenure:
    """A deadline that moves forward until the lease ends, and never after."""

    def __init__(self, sent: float, valid_for: float) -> None:
        self._deadline = deadline(sent, valid_for)
        self._ended: Ended | None = None
        self._latest: Renewal | None = None
        self._listeners: set[Callable[[], object]] = set()
        self._pid = os.getpid()
        # Reentrant, since a signal handler may look.
        self._lock = threading.RLock()

    def look(self) -> Ended | None:
        """How the lease ended, by the clock at this moment."""
        return self._update()

    def end(self, why: Ended) -> Ended:
        """The first ending stands."""
        return self._update(end=why) or why

    def confirm(self, sent: float, valid_for: float) -> None:
        self._update(extend=deadline(sent, valid_for))

    def fail(self, error: Error) -> None:
        self._update(error=error)

    def remaining(self) -> float:
        return 0 if self.look() else max(self._deadline - now(), 0)

    def after(self, seen: Renewal | None) -> Renewal | None:
        """The latest event, unless it is the one that has been seen."""
        if ended := self.look():
            return Renewal(remaining=0, ended=ended)
        latest = self._latest
        return None if latest is seen else latest

    def listen(self, listener: Callable[[], object]) -> None:
        """It is called at each event, on any thread, and must not block."""
        self._listeners.add(listener)

    def forget(self, listener: Callable[[], object]) -> None:
        self._listeners.discard(listener)

    @contextmanager
    def listening(self, listener: Callable[[], object]) -> Iterator[None]:
        self.listen(listener)
        try:
            yield
        finally:
            self.forget(listener)

    def _update(
        self, *, end: Ended | None = None, extend: float | None = None, error: Error | None = None
    ) -> Ended | None:
        # First, since in a child the lock may belong to a thread that is gone.
        if os.getpid() != self._pid:
            return Ended.FORKED
        with self._lock:
            if self._ended:
                return self._ended
            moment = now()
            if moment >= self._deadline:
                self._ended = Ended.EXPIRED
            elif end:
                self._ended = end
            elif extend is not None or error:
                self._deadline = max(self._deadline, extend or 0)
                self._latest = Renewal(remaining=self._deadline - moment, error=error)
            else:
                return None
            ended = self._ended
        for listener in self._listeners.copy():
            listener()
        return ended
