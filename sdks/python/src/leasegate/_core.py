"""What the blocking and the asyncio client share: the sidecars, and failover between them."""

import asyncio
import atexit
import itertools
import os
import random
import socket
import threading
import uuid
from collections import deque
from collections.abc import Awaitable, Callable, Iterable
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Generic, TypeVar

from . import _settings, _trace
from ._clock import Seconds, now, seconds
from ._errors import Error, Invalid, Refused, Unavailable, Unknown, harmless
from ._link import Link
from ._scheduler import Scheduler, promise
from ._settings import File, Settings
from .v1.lease_pb2 import SessionRequest, SessionResponse

T = TypeVar("T")


@dataclass
class Answer(Generic[T]):
    value: T
    # When the attempt that was answered began.
    sent: float
    # Whether an earlier attempt may have taken effect, or may yet.
    after_doubt: bool


class Core:
    """One process's part of a client. Apart from `close`, its methods run on the scheduler."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.scheduler = Scheduler()
        self.holder = f"{socket.gethostname()}:{os.getpid()}"
        # The endpoint that last worked.
        self.preferred = 0
        # What releases each lease that is still renewed.
        self.held: set[Callable[[], object]] = set()
        self._links: dict[int, Link] = {}
        self._id, self._requests = uuid.uuid4().hex, itertools.count()

    def close(self) -> Future[None]:
        def let_go() -> None:
            for release in list(self.held):
                release()

        self.scheduler.close(let_go)
        return self.scheduler.closed

    def fresh_id(self) -> str:
        return f"{self._id}-{next(self._requests):x}"

    def dial(self, endpoint: int) -> Link:
        return Link(self.scheduler, self.settings.addresses[endpoint], self.settings.headers)

    async def attempt(self, endpoint: int, call: Callable[[Link], Awaitable[T]]) -> Answer[T]:
        link = self._links.get(endpoint)
        if link is None or link.is_retired:
            link = self._links[endpoint] = self.dial(endpoint)
        try:
            await link.ready()
            sent = now()
            return Answer(await call(link), sent, False)
        except (Unavailable, Unknown) as error:
            raise type(error)(f"{self.settings.addresses[endpoint].name}: {error}") from None

    async def persist(self, attempt: Callable[[int], Awaitable[Answer[T]]], waits_until: float = 0) -> Answer[T]:
        """Tries one endpoint after another, until an answer or the timeout. After a doubt, every error is Unknown."""
        count, first = len(self.settings.addresses), self.preferred
        give_up = max(waits_until, now()) + self.settings.timeout
        doubt: deque[str] = deque(maxlen=1)
        # A sidecar that says "etcd is down" tells more than another that refuses the connection.
        causes: deque[str] = deque(maxlen=count)
        for tried in itertools.count(1):
            endpoint = (first + tried - 1) % count
            try:
                answer = await attempt(endpoint)
            except Unavailable as error:
                causes.append(str(error))
            except Unknown as error:
                doubt.append(str(error))
            except Error as error:
                # A sidecar makes sure that no copy of a write that it refuses can be applied later.
                if not doubt or isinstance(error, Refused):
                    raise
                causes.append(str(error))
                break
            else:
                if tried > 1:
                    self.preferred = endpoint
                answer.after_doubt = bool(doubt)
                return answer
            if tried >= count and now() >= give_up:
                break
            if tried % count == 0:
                await asyncio.sleep(0.01 * 2 ** min(tried // count, 5) * random.uniform(0.5, 1))
        raise (Unknown if doubt else Unavailable)("; ".join([*doubt, *causes]))

    async def repeat(self, call: Callable[[Link], Awaitable[T]], *, only_reads: bool = False) -> Answer[T]:
        try:
            return await self.persist(lambda endpoint: self.attempt(endpoint, call))
        except Unknown as error:
            raise (harmless(error) if only_reads else error) from None

    async def send(self, request: SessionRequest, trace: _trace.Trace | None = None) -> Answer[SessionResponse]:
        """For a lease call that does not wait."""
        context = _trace.current() if trace is None else trace
        only_reads = request.WhichOneof("call") in ("check", "list")
        return await self.repeat(lambda link: link.call(request, context), only_reads=only_reads)


class BaseClient:
    def __init__(
        self,
        endpoints: str | Iterable[str] | None = None,
        *,
        timeout: Seconds | None = None,
        auth_token: str | None = None,
        auth_token_file: File | None = None,
        ca: File | None = None,
        client_cert: File | None = None,
        client_key: File | None = None,
    ) -> None:
        """Makes a client, which connects at its first call.

        `endpoints` is a list, or text with commas, of `host:port`, an http:// or https:// URL, or `unix:PATH`.
        `timeout` is how long a failing call is tried again, on top of any wait. `ca`, `client_cert` and `client_key`
        name PEM files. What is left out is read from LEASEGATE_ENDPOINT, LEASEGATE_TIMEOUT and so on.
        """
        self._settings = Settings(
            _settings.addresses(endpoints, ca, client_cert, client_key),
            _settings.timeout() if timeout is None else seconds("timeout", timeout),
            _settings.headers(auth_token, auth_token_file),
        )
        self._is_closed = False

    def _core(self) -> Core:
        with _running.lock:
            if self._is_closed:
                raise Invalid("the client is closed")
            if self not in _running.cores:
                _running.cores[self] = Core(self._settings)
            return _running.cores[self]

    def _close(self) -> Future[None]:
        with _running.lock:
            self._is_closed = True
            core = _running.cores.get(self)
        if core is None:
            nothing = promise()
            nothing.set_result(None)
            return nothing
        closed, cores = core.close(), _running.cores
        closed.add_done_callback(lambda _: cores.pop(self, None))
        return closed


class _Running:
    """This process's cores. A forked child starts with none, so the clients that it inherits make their own."""

    def __init__(self, inherited: "_Running | None") -> None:
        self.lock = threading.RLock()
        self.cores: dict[BaseClient, Core] = {}
        # Collecting the parent's cores would run their clean-up, on sockets that the parent still uses.
        self._inherited = inherited


_running = _Running(None)


def _start_afresh() -> None:
    global _running
    for core in _running.cores.values():
        core.scheduler.loop.disown()
    _running = _Running(_running)


@atexit.register
def _close_all() -> None:
    for closed in [client._close() for client in list(_running.cores)]:
        closed.result()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_start_afresh)
