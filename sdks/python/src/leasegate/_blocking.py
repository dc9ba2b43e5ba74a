"""The client for programs that use threads, or none."""

import contextlib
import functools
import math
import queue
from collections.abc import Callable, Iterable
from typing import Concatenate, Generic, ParamSpec, Protocol, TypeVar

from . import _calls, _metadata, _watch
from ._acquire import Request, acquire
from ._clock import LONGEST_NAP, Seconds, now, seconds
from ._core import BaseClient, Core
from ._errors import Error
from ._guard import BaseGuard
from ._scheduler import Job, Work
from ._tenure import Renewal
from ._values import Ended, Entity, Event, Lease

T = TypeVar("T")
P = ParamSpec("P")


class _Caller(Protocol):
    def _core(self) -> Core: ...


def _run(core: Core, work: Callable[[], Work[T]], discard: Callable[[T], object] | None = None) -> T:
    job = Job(core.scheduler, work, discard)
    try:
        return job.start().wait().result()
    except BaseException:
        job.give_up()
        raise


def _method(call: Callable[Concatenate[Core, P], Work[T]]) -> Callable[Concatenate[_Caller, P], T]:
    @functools.wraps(call)
    def method(self: _Caller, /, *args: P.args, **kwargs: P.kwargs) -> T:
        core = self._core()
        return _run(core, lambda: call(core, *args, **kwargs))

    return method


class Guard(BaseGuard):
    """A held lease, renewed in the background. It reports loss before anyone else is granted, and stays lost.

    The end of a `with` block releases it, and raises Lost if the lease was lost on the way.
    """

    def wait_lost(self, timeout: Seconds | None = None) -> Ended | None:
        """Waits for the lease to end, however it ends. Gives None if it is still held after `timeout`."""
        until = math.inf if timeout is None else now() + seconds("timeout", timeout)
        return self._wait_for(self._tenure.look, until)

    def renewals(self) -> "Renewals":
        """The renewals, starting with the latest if there has been one."""
        return Renewals(self)

    def release(self) -> None:
        """Frees the resource. A lease that had ended is no error; after an error, the lease expires by itself."""
        if released := self._keeper.release():
            released.wait().result()

    def __enter__(self) -> "Guard":
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        loss = self._leave(error)
        try:
            self.release()
        except Error as failure:
            self._keeper.note_failure(failure)
        if loss and error is None:
            raise loss

    def _wait_for(self, find: Callable[[], T | None], until: float) -> T | None:
        # Unlike an Event, a SimpleQueue may be woken by a signal handler on the waiting thread.
        changes: queue.SimpleQueue[None] = queue.SimpleQueue()
        with self._tenure.listening(lambda: changes.put(None)):
            while (found := find()) is None and (left := until - now()) > 0:
                with contextlib.suppress(queue.Empty):
                    changes.get(timeout=min(self.remaining(), LONGEST_NAP, left))
        return found


class Renewals:
    """A guard's renewals, the last of which says how it ended. A slow reader skips to the latest."""

    def __init__(self, guard: Guard) -> None:
        self._guard = guard
        self._seen: Renewal | None = None

    def cancel(self) -> None:
        """The same as the guard's `cancel`."""
        self._guard.cancel()

    def __iter__(self) -> "Renewals":
        return self

    def __next__(self) -> Renewal:
        if self._seen and self._seen.ended:
            raise StopIteration
        self._seen = self._guard._wait_for(lambda: self._guard._tenure.after(self._seen), math.inf)
        assert self._seen
        return self._seen


class Feed(Generic[T]):
    """An iterator that waits for its items. Close it, or use it in a `with` block."""

    def __init__(self, pull: _watch.Pull[T]) -> None:
        self._pull = pull
        try:
            pull.pending().wait().result()
        except BaseException:
            pull.close()
            raise

    def close(self) -> None:
        """Ends the iteration. Any thread may call it."""
        self._pull.close()

    def __iter__(self) -> "Feed[T]":
        return self

    def __next__(self) -> T:
        self._pull.pending().wait()
        for item in self._pull.take():
            return item
        raise StopIteration

    def __enter__(self) -> "Feed[T]":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


class Metadata:
    """The tree of versioned entities. A path is text such as "catalog:lake/table:orders", or (kind, name) pairs."""

    def __init__(self, client: "Client") -> None:
        self._client = client

    def _core(self) -> Core:
        return self._client._core()

    get = _method(_metadata.get)
    create = _method(_metadata.create)
    alter = _method(_metadata.alter)
    rename = _method(_metadata.rename)
    drop = _method(_metadata.drop)

    def update(
        self,
        path: _metadata.Path,
        change: Callable[[Entity], bytes],
        *,
        ttl: Seconds = 10,
        wait: Seconds = 60,
        holder: str | None = None,
    ) -> Entity:
        """Replaces an entity's body with what `change` makes of it.

        The first attempt takes no lease. After a conflict, `change` runs again under the entity's lease, so a slow
        one cannot be starved. It runs 5 times at most, and not again after an unknown outcome.
        """
        core, update = self._core(), _metadata.Update(path, ttl, wait, holder)
        entity = self.get(path)
        try:
            while not update.is_done:
                entity = _run(core, functools.partial(update.step, core, entity, change(entity)))
        except Exception:
            with contextlib.suppress(Error):
                _run(core, update.finish)
            raise
        finally:
            core.scheduler.soon(update.end)
        return entity


class Client(BaseClient):
    """A connection to sidecars that share a store. Threads may share it, and it works in a forked child."""

    def acquire(
        self,
        resource: str | Iterable[str],
        *,
        ttl: Seconds = 10,
        wait: Seconds = 0,
        shared: bool = False,
        limit: int = 0,
        holder: str | None = None,
        label: str = "",
    ) -> Guard:
        """Takes a lease and keeps it alive. Raises Busy if `wait` runs out; math.inf never does.

        Several resources are granted together or not at all. `limit` shares one among at most that many holders.
        Ctrl-C leaves the queue, and releases a grant that was on its way.
        """
        request = Request(resource, ttl=ttl, wait=wait, shared=shared, limit=limit, holder=holder, label=label)
        core = self._core()

        async def guard() -> Guard:
            return Guard(await acquire(core, request))

        return _run(core, guard, lambda it: it._keeper.release_in_background())

    def campaign(self, name: str, *, ttl: Seconds = 10, holder: str | None = None, label: str = "") -> Guard:
        """Waits, through any outage, until this candidate leads. It leads while the guard holds."""
        return self.acquire(name, ttl=ttl, wait=math.inf, holder=holder, label=label)

    def leaders(self, name: str) -> Feed[Lease | None]:
        """Who leads now, and then each change; None while nobody does. It never goes back to an earlier leader.

        It moves to another sidecar by itself. While it reaches none it raises Unavailable, and may be read on.
        """
        core = self._core()
        return Feed(_watch.Pull[Lease | None](core, _watch.leaders(core, name)))

    def watch(self, prefix: str = "", *, each_holder: bool = False) -> Feed[Event]:
        """The leases held now, then SYNCED, then every change. Shared leases count as one, unless `each_holder`.

        It ends with Unavailable if its sidecar goes away or it is read too slowly. Watch again then.
        """
        core = self._core()
        return Feed(_watch.Pull(core, _watch.events(core, prefix, each_holder)))

    check = _method(_calls.check)
    revoke = _method(_calls.revoke)
    list = _method(_calls.resources)

    @property
    def metadata(self) -> Metadata:
        """The entity tree of these sidecars."""
        return Metadata(self)

    def close(self) -> None:
        """Ends every call, releases every lease that is still held, and stops the client's thread."""
        self._close().result()

    def __enter__(self) -> "Client":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
