"""The rule that says how long a holder may believe in its lease. Any thread may ask."""

import os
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
    """A deadline that moves forward until the lease ends, and never after.

    It has no lock: a signal handler may wait for the scheduler at any point in here.
    """

    def __init__(self, sent: float, valid_for: float) -> None:
        self._deadline = deadline(sent, valid_for)
        # A cell that `setdefault` fills once.
        self._ending: dict[None, Ended] = {}
        self._latest: Renewal | None = None
        self._listeners: set[Callable[[], object]] = set()
        self._pid = os.getpid()

    def look(self) -> Ended | None:
        """How the lease ended, by the clock at this moment."""
        if os.getpid() != self._pid:
            return Ended.FORKED
        if not self._ending and now() >= self._deadline:
            return self._finish(Ended.EXPIRED)
        return self._ending.get(None)

    def end(self, why: Ended) -> Ended:
        """The first ending stands."""
        return self.look() or self._finish(why)

    def confirm(self, sent: float, valid_for: float) -> None:
        """Only the scheduler calls this, and `publish`."""
        if not self.look():
            self._deadline = max(self._deadline, deadline(sent, valid_for))
            self.publish(None)

    def publish(self, error: Error | None) -> None:
        self._latest = Renewal(remaining=self.remaining(), error=error)
        self._tell()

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

    def _finish(self, why: Ended) -> Ended:
        ended = self._ending.setdefault(None, why)
        self._tell()
        return ended

    def _tell(self) -> None:
        for listener in self._listeners.copy():
            listener()
