"""Following changes to leases, and who leads an election."""

import asyncio
import contextlib
import os
from collections.abc import AsyncGenerator
from typing import Generic, TypeVar

from grpclib.const import Cardinality

from . import _calls, _trace
from ._core import Answer, Core
from ._errors import Error, Invalid, Unavailable, harmless
from ._link import Link, error_of
from ._scheduler import Job
from ._values import Change, Event, Lease, event_of
from .v1.lease_pb2 import WatchRequest, WatchResponse

T = TypeVar("T")

# Between the end of one watch and the next.
_PAUSE = 0.2


class _Watch:
    """It has a connection of its own, where events that nobody reads cannot hold up renewals."""

    def __init__(self, link: Link, name: str) -> None:
        self.link, self._name = link, name
        self._events: asyncio.Queue[Event] = asyncio.Queue(64)
        self._changed = asyncio.Event()
        self._error: Error | None = None

    async def open(self, request: WatchRequest) -> None:
        try:
            await self.link.ready()
            self.link.spawn(self._read(request)).add_done_callback(self._end)
        except Error as error:
            self._error = error
        await self._wait()

    async def _read(self, request: WatchRequest) -> None:
        try:
            kind, trace = Cardinality.UNARY_STREAM, _trace.current()
            async with self.link.open("LeaseService/Watch", kind, WatchRequest, WatchResponse, trace) as stream:
                await stream.send_message(request, end=True)
                async for message in stream:
                    if event := event_of(message):
                        await self._events.put(event)
                        self._changed.set()
        except Exception as failure:
            self._error = error_of(failure)

    def _end(self, _: object) -> None:
        self._error = harmless(self._error or self.link.broken or Unavailable("the sidecar ended the watch"))
        self._changed.set()

    async def _wait(self) -> None:
        """Returns once there is an event."""
        while self._events.empty():
            if isinstance(self._error, Unavailable):
                raise Unavailable(f"{self._name}: {self._error}")
            if self._error:
                raise self._error
            self._changed.clear()
            await self._changed.wait()

    async def next(self) -> Event:
        await self._wait()
        return self._events.get_nowait()


async def events(core: Core, prefix: str, each_holder: bool = False) -> AsyncGenerator[Event, None]:
    request = WatchRequest(prefix=prefix, each_holder=each_holder)

    async def attempt(endpoint: int) -> Answer[_Watch]:
        watch = _Watch(core.dial(endpoint), core.settings.addresses[endpoint].name)
        try:
            await watch.open(request)
        except BaseException:
            watch.link.close()
            raise
        return Answer(watch, 0, False)

    watch = (await core.persist(attempt)).value
    with contextlib.closing(watch.link):
        while True:
            yield await watch.next()


async def leaders(core: Core, name: str) -> AsyncGenerator[Lease | Unavailable | None, None]:
    # The lowest token that may still lead, and the token last given, with 0 for nobody.
    newest, told = 0, None
    while True:
        leader, is_open, is_synced = None, False, False
        try:
            async with contextlib.aclosing(events(core, name)) as changes:
                async for event in changes:
                    is_open, is_synced = True, is_synced or event.change is Change.SYNCED
                    if (lease := event.lease) and lease.resource == name and not lease.shared:
                        if event.change in (Change.HELD, Change.GRANTED):
                            leader = lease
                        elif event.change in (Change.ENDED, Change.REVOKED):
                            leader, newest = None, max(newest, lease.token + 1)
                    token = leader.token if leader else 0
                    if not is_synced or token == told or 0 < token < newest:
                        continue
                    # A sidecar that lags may not have heard of the leader that another has shown.
                    if token == 0 and told == newest and await _calls.check(core, name, newest):
                        continue
                    told, newest = token, max(newest, token)
                    yield leader
        except Unavailable as error:
            if not is_open:
                # After an error, the next answer is news even if it is the same.
                told = None
                yield error
        await asyncio.sleep(_PAUSE)


class Pull(Generic[T]):
    """Hands a generator's items to another thread. One that a reader stops waiting for is kept for the next."""

    def __init__(self, core: Core, items: AsyncGenerator[T | Unavailable, None]) -> None:
        self._scheduler, self._items, self._pid = core.scheduler, items, os.getpid()
        self._job: Job[list[T]] | None = None
        self._is_closed = False
        self._turn = asyncio.Lock()

    def pending(self) -> Job[list[T]]:
        """The next item, or none at the end."""
        if os.getpid() != self._pid:
            raise Invalid("this watch belongs to the process that this one was forked from")
        if self._job is None:
            self._job = Job(self._scheduler, self._next).start()
        # A `close` on another thread may have come just too early to see the job.
        if self._is_closed:
            self._job.give_up()
        return self._job

    def take(self) -> list[T]:
        """For when `pending` is done."""
        job, self._job = self.pending(), None
        return [] if self._is_closed else job.future.result()

    def close(self) -> None:
        self._is_closed = True
        if os.getpid() == self._pid:
            if job := self._job:
                job.give_up()
            self._scheduler.soon(lambda: self._scheduler.spawn(self._close()))

    async def _next(self) -> list[T]:
        async with self._turn:
            if not self._is_closed:
                async for item in self._items:
                    if isinstance(item, Unavailable):
                        raise item
                    return [item]
        return []

    async def _close(self) -> None:
        async with self._turn:
            await self._items.aclose()
