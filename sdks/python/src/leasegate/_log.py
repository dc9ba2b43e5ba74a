"""Warnings, written on a thread of their own: a handler that blocks must not cost any lease."""

import logging
import queue
import threading

_MAX_UNWRITTEN = 1000


class Log:
    """It belongs to the scheduler. Its thread starts at the first warning."""

    def __init__(self) -> None:
        self._lines: queue.SimpleQueue[str | None] = queue.SimpleQueue()
        self._thread: threading.Thread | None = None

    def warn(self, line: str) -> None:
        if self._lines.qsize() < _MAX_UNWRITTEN:
            self._lines.put(line)
        if self._thread is None:
            thread = threading.Thread(target=self._write, name="leasegate-log", daemon=True)
            thread.start()
            self._thread = thread

    def close(self) -> None:
        if self._thread:
            self._lines.put(None)
            self._thread.join(1)

    def _write(self) -> None:
        for line in iter(self._lines.get, None):
            logging.getLogger("leasegate").warning("%s", line)
