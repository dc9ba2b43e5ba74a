"""The one thread on which all of a client's calls and renewals run."""

import asyncio
import contextlib
import functools
import os
import queue
import random
import selectors
import socket
import threading
import weakref
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from typing import Any, Generic, TypeVar

from ._errors import Invalid, Unknown
from ._log import Log

T = TypeVar("T")
Work = Coroutine[Any, Any, T]


def promise() -> Future[Any]:
    """A future that those who wait for it cannot cancel."""
    future: Future[Any] = Future()
    future.set_running_or_notify_cancel()
    return future


class _Loop(asyncio.SelectorEventLoop):
    def __init__(self) -> None:
        # Unlike epoll, poll keeps nothing in the kernel that a forked child could disturb.
        super().__init__(getattr(selectors, "PollSelector", selectors.SelectSelector)())
        self._sockets: weakref.WeakSet[socket.socket] = weakref.WeakSet()

    async def sock_connect(self, sock: socket.socket, address: Any) -> None:
        self._sockets.add(sock)
        await super().sock_connect(sock, address)

    def disown(self) -> None:
        """In a forked child, whose copies of the sockets would hide the parent's death from the sidecars."""
        with open(os.devnull, "rb") as nothing:
            for descriptor in {it.fileno() for it in self._sockets} - {-1, nothing.fileno()}:
                os.dup2(nothing.fileno(), descriptor, inheritable=False)

    async def getaddrinfo(self, host: Any, port: Any, **hints: Any) -> Any:
        # asyncio's own pool stops when the main thread ends, and a slow lookup in it would delay the exit.
        found = promise()

        def look_up() -> None:
            try:
                addresses = socket.getaddrinfo(host, port, **hints)
                # Or a frozen sidecar that comes first under a name would be chosen every time.
                found.set_result(random.sample(addresses, len(addresses)))
            except Exception as error:
                found.set_exception(error)

        threading.Thread(target=look_up, name="leasegate-dns", daemon=True).start()
        return await asyncio.wrap_future(found)


class Scheduler:
    def __init__(self) -> None:
        self.loop, self.log = _Loop(), Log()
        self.closed = promise()
        self._is_closing = False
        # Reentrant, since a signal handler may close the client.
        self._lock = threading.RLock()
        self._tasks: set[asyncio.Task[Any]] = set()
        self._calls: set[asyncio.Task[Any]] = set()
        self._chores: set[asyncio.Task[Any]] = set()
        threading.Thread(target=self._run, name="leasegate", daemon=True).start()

    def _run(self) -> None:
        self.loop.run_forever()
        self.loop.close()
        self.log.close()
        self.closed.set_result(None)

    def soon(self, callback: Callable[[], object]) -> None:
        """From any thread. It does nothing once the scheduler has stopped."""
        with contextlib.suppress(RuntimeError):
            self.loop.call_soon_threadsafe(callback)

    def admit(self, callback: Callable[[], object]) -> None:
        """From any thread. The callback runs before any closing begins."""
        with self._lock:
            if self._is_closing:
                raise Invalid("the client is closed")
            self.loop.call_soon_threadsafe(callback)

    def spawn(self, work: Work[T]) -> asyncio.Task[T]:
        """Starts work that may be cut short at the very end."""
        return self._start(work, self._tasks)

    def call(self, work: Work[T]) -> asyncio.Task[T]:
        """Starts work for a caller, which closing cancels first."""
        return self._start(work, self._calls)

    def chore(self, work: Work[T]) -> asyncio.Task[T]:
        """Starts a release or a withdrawal, which closing waits for."""
        return self._start(work, self._chores)

    def _start(self, work: Work[T], kind: set[asyncio.Task[Any]]) -> asyncio.Task[T]:
        task = self.loop.create_task(work)
        kind.add(task)
        task.add_done_callback(kind.discard)
        return task

    def close(self, let_go: Callable[[], None]) -> None:
        """From any thread. `let_go` starts the last chores, and `closed` is set when all is over."""
        with self._lock:
            if not self._is_closing:
                self._is_closing = True
                self.soon(lambda: self.spawn(self._wind_up(let_go)))

    async def _wind_up(self, let_go: Callable[[], None]) -> None:
        await _cancel(self._calls)
        let_go()
        while self._chores:
            await asyncio.wait(self._chores)
        await _cancel(self._tasks - {asyncio.current_task()})
        await self.loop.shutdown_asyncgens()
        # One more round lets the sockets close.
        self.loop.call_soon(self.loop.stop)


async def _cancel(tasks: set[asyncio.Task[Any]]) -> None:
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)


class Job(Generic[T]):
    """A call, as its caller's thread sees it."""

    def __init__(
        self, scheduler: Scheduler, work: Callable[[], Work[T]], discard: Callable[[T], object] | None = None
    ) -> None:
        self.future: Future[T] = promise()
        self._scheduler, self._work, self._discard = scheduler, work, discard
        self._task: asyncio.Task[T] | None = None
        self._is_done = False
        self._woken: queue.SimpleQueue[None] = queue.SimpleQueue()

    def start(self, *, is_chore: bool = False) -> "Job[T]":
        self._scheduler.admit(functools.partial(self._begin, is_chore))
        return self

    def wait(self) -> Future[T]:
        """Unlike the future's own wait, it takes no lock that the scheduler needs, so a signal handler can use that."""
        if not self._is_done:
            self._woken.put(self._woken.get())
        return self.future

    def give_up(self) -> None:
        """Stops the call. A result that the caller will never see is discarded."""
        self._scheduler.soon(self._stop)

    def _begin(self, is_chore: bool) -> None:
        async def run() -> T:
            return await self._work()

        self._task = (self._scheduler.chore if is_chore else self._scheduler.call)(run())
        self._task.add_done_callback(self._report)

    def _report(self, task: asyncio.Task[T]) -> None:
        if task.cancelled():
            self.future.set_exception(Unknown("the client was closed during the call"))
        elif error := task.exception():
            self.future.set_exception(error)
        else:
            self.future.set_result(task.result())
        self._is_done = True
        self._woken.put(None)

    def _stop(self) -> None:
        task = self._task
        if task and not task.cancel() and self._discard and not task.cancelled() and not task.exception():
            self._discard(task.result())
