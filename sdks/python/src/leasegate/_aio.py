"""The client for asyncio. Renewals run on the client's own thread, so a blocked event loop does not stop them."""

import asyncio
import contextlib
import functools
import inspect
import math
import sys
from collections.abc import Awaitable, Callable, Coroutine, Generator, Iterable
from typing import Any, Concatenate, Generic, ParamSpec, Protocol, TypeVar

from . import _calls, _metadata, _watch
from ._acquire import Request, acquire
from ._clock import LONGEST_NAP, Seconds
from ._core import BaseClient, Core
from ._errors import Error, Lost
from ._guard import BaseGuard
from ._scheduler import Job, Work
from ._tenure import Renewal, Tenure
from ._values import Ended, Entity, Event, Lease

T = TypeVar("T")
C = TypeVar("C", bound=contextlib.AbstractAsyncContextManager[Any])
P = ParamSpec("P")


class _Caller(Protocol):
    def _core(self) -> Core: ...


async def _run(core: Core, work: Callable[[], Work[T]], discard: Callable[[T], object] | None = None) -> T:
    job = Job(core.scheduler, work, discard)
    try:
        return await asyncio.wrap_future(job.start().future)
    except BaseException:
        job.give_up()
        raise


def _method(call: Callable[Concatenate[Core, P], Work[T]]) -> Callable[Concatenate[_Caller, P], Work[T]]:
    @functools.wraps(call)
    async def method(self: _Caller, /, *args: P.args, **kwargs: P.kwargs) -> T:
        core = self._core()
        return await _run(core, lambda: call(core, *args, **kwargs))

    return method


def _on_this_loop(callback: Callable[[], object]) -> Callable[[], None]:
    loop = asyncio.get_running_loop()

    def call() -> None:
        with contextlib.suppress(RuntimeError):
            loop.call_soon_threadsafe(callback)

    return call


class Opening(Coroutine[Any, Any, C]):
    """Await it, or use it in `async with`."""

    def __init__(self, work: Work[C]) -> None:
        self._work = work

    def send(self, value: Any, /) -> Any:
        return self._work.send(value)

    def throw(self, *exception: Any) -> Any:
        return self._work.throw(*exception)

    def close(self) -> None:
        self._work.close()

    def __await__(self) -> Generator[Any, Any, C]:
        return self._work.__await__()

    async def __aenter__(self) -> C:
        self._opened = await self._work
        await self._opened.__aenter__()
        return self._opened

    async def __aexit__(self, *exception: Any) -> None:
        await self._opened.__aexit__(*exception)


class _Protection:
    """Cancels the current task when a lease ends."""

    def __init__(self, tenure: Tenure) -> None:
        self.task, self._tenure = asyncio.current_task(), tenure
        self._timer: asyncio.TimerHandle | None = None
        self._is_armed, self._has_fired = True, False
        if sys.version_info >= (3, 11) and self.task:
            self._earlier_cancels = self.task.cancelling()
        self._listener = _on_this_loop(self._look)
        tenure.listen(self._listener)
        self._look()

    def _look(self) -> None:
        if not self._is_armed or not self.task:
            return
        if self._timer:
            self._timer.cancel()
        if self._tenure.look():
            self.disarm()
            self._has_fired = self.task.cancel()
        else:
            # After a pause of the process, this timer fires before the task takes its next step.
            self._timer = self.task.get_loop().call_later(min(self._tenure.remaining(), LONGEST_NAP), self._look)

    def disarm(self) -> None:
        self._is_armed = False
        self._tenure.forget(self._listener)
        if self._timer:
            self._timer.cancel()

    def end(self) -> bool:
        """Whether the task was cancelled for the lease alone."""
        self.disarm()
        if sys.version_info >= (3, 11) and self._has_fired and self.task:
            return self.task.uncancel() <= self._earlier_cancels
        return self._has_fired


class AsyncGuard(BaseGuard):
    """A held lease, renewed in the background. It reports loss before anyone else is granted, and stays lost.

    In `async with`, the lease's end cancels the task where it waits, and the block raises Lost. Otherwise the end
    of the block releases the lease.
    """

    _protection: _Protection | None = None

    async def wait_lost(self) -> Ended:
        """Waits for the lease to end, however it ends."""
        return await self._wait_for(self._tenure.look)

    def renewals(self) -> "AsyncRenewals":
        """The renewals, starting with the latest if there has been one."""
        return AsyncRenewals(self)

    def release(self) -> Coroutine[Any, Any, None]:
        """Frees the resource. A lease that had ended is no error; after an error, the lease expires by itself."""
        # Here, since `wait_for` may run the rest in another task.
        self._end_on_purpose()

        async def release() -> None:
            if released := self._keeper.release():
                await asyncio.wrap_future(released.future)

        return release()

    async def __aenter__(self) -> "AsyncGuard":
        if self._protection:
            raise RuntimeError("a guard protects one `async with` block")
        self.check()
        self._protection = _Protection(self._tenure)
        return self

    async def __aexit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        was_cancelled = self._protection is not None and self._protection.end()
        loss = self._leave(error)
        try:
            await self.release()
        except Error as failure:
            self._keeper.note_failure(failure)
        if was_cancelled and isinstance(error, asyncio.CancelledError):
            self.check()
        if loss and error is None:
            raise loss

    def _end_on_purpose(self) -> None:
        # A task that ends its own lease knows, and may go on. On another thread there is no current task.
        with contextlib.suppress(RuntimeError):
            if self._protection and self._protection.task is asyncio.current_task():
                self._protection.disarm()

    async def _wait_for(self, find: Callable[[], T | None]) -> T:
        changed = asyncio.Event()
        with self._tenure.listening(_on_this_loop(changed.set)):
            while (found := find()) is None:
                timer = asyncio.get_running_loop().call_later(min(self.remaining(), LONGEST_NAP), changed.set)
                await changed.wait()
                changed.clear()
                timer.cancel()
        return found


class AsyncRenewals:
    """A guard's renewals, the last of which says how it ended. A slow reader skips to the latest."""

    def __init__(self, guard: AsyncGuard) -> None:
        self._guard = guard
        self._seen: Renewal | None = None

    def cancel(self) -> None:
        """The same as the guard's `cancel`."""
        self._guard.cancel()

    def __aiter__(self) -> "AsyncRenewals":
        return self

    async def __anext__(self) -> Renewal:
        if self._seen and self._seen.ended:
            raise StopAsyncIteration
        self._seen = await self._guard._wait_for(lambda: self._guard._tenure.after(self._seen))
        return self._seen


class AsyncFeed(Generic[T]):
    """An iterator that waits for its items, and loses none to a cancelled wait. Close it, or use `async with`."""

    def __init__(self, pull: _watch.Pull[T]) -> None:
        self._pull = pull

    def close(self) -> None:
        """Ends the iteration."""
        self._pull.close()

    def __aiter__(self) -> "AsyncFeed[T]":
        return self

    async def __anext__(self) -> T:
        pending = self._pull.pending()
        with contextlib.suppress(Error):
            await asyncio.wrap_future(pending.future)
        for item in self._pull.take():
            return item
        raise StopAsyncIteration

    async def __aenter__(self) -> "AsyncFeed[T]":
        return self

    async def __aexit__(self, *exception: object) -> None:
        self.close()


async def _open(pull: _watch.Pull[T]) -> AsyncFeed[T]:
    try:
        await asyncio.wrap_future(pull.pending().future)
    except BaseException:
        pull.close()
        raise
    return AsyncFeed(pull)


class AsyncMetadata:
    """As Metadata, for asyncio."""

    def __init__(self, client: "AsyncClient") -> None:
        self._client = client

    def _core(self) -> Core:
        return self._client._core()

    get = _method(_metadata.get)
    create = _method(_metadata.create)
    alter = _method(_metadata.alter)
    rename = _method(_metadata.rename)
    drop = _method(_metadata.drop)

    async def update(
        self,
        path: _metadata.Path,
        change: Callable[[Entity], Awaitable[bytes] | bytes],
        *,
        ttl: Seconds = 10,
        wait: Seconds = 60,
        holder: str | None = None,
    ) -> Entity:
        """As Metadata.update. If the lease is lost, `change` is cancelled where it waits, and runs again."""
        core, update = self._core(), _metadata.Update(path, ttl, wait, holder)

        async def changed(entity: Entity) -> bytes | Lost:
            keeper = update.keeper
            if keeper and (ended := keeper.tenure.look()):
                return Lost(entity.lease_resource, ended)
            protection = _Protection(keeper.tenure) if keeper else None
            try:
                body = change(entity)
                return await body if inspect.isawaitable(body) else body
            except asyncio.CancelledError:
                if protection and protection.end() and keeper and (ended := keeper.tenure.look()):
                    return Lost(entity.lease_resource, ended)
                raise
            finally:
                if protection:
                    protection.disarm()

        entity = await self.get(path)
        try:
            while not update.is_done:
                entity = await _run(core, functools.partial(update.step, core, entity, await changed(entity)))
        except Exception:
            with contextlib.suppress(Error):
                await _run(core, update.finish)
            raise
        finally:
            core.scheduler.soon(update.end)
        return entity


class AsyncClient(BaseClient):
    """As Client, for asyncio. It is tied to no event loop."""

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
    ) -> Opening[AsyncGuard]:
        """As Client.acquire. Cancelling it leaves the queue, and releases a grant that was on its way."""
        request = Request(resource, ttl=ttl, wait=wait, shared=shared, limit=limit, holder=holder, label=label)
        core = self._core()

        async def guard() -> AsyncGuard:
            return AsyncGuard(await acquire(core, request))

        return Opening(_run(core, guard, lambda it: it._keeper.release_in_background()))

    def campaign(
        self, name: str, *, ttl: Seconds = 10, holder: str | None = None, label: str = ""
    ) -> Opening[AsyncGuard]:
        """As Client.campaign."""
        return self.acquire(name, ttl=ttl, wait=math.inf, holder=holder, label=label)

    def leaders(self, name: str) -> Opening[AsyncFeed[Lease | None]]:
        """As Client.leaders."""
        core = self._core()
        return Opening(_open(_watch.Pull[Lease | None](core, _watch.leaders(core, name))))

    def watch(self, prefix: str = "", *, each_holder: bool = False) -> Opening[AsyncFeed[Event]]:
        """As Client.watch."""
        core = self._core()
        return Opening(_open(_watch.Pull(core, _watch.events(core, prefix, each_holder))))

    check = _method(_calls.check)
    revoke = _method(_calls.revoke)
    list = _method(_calls.resources)

    @property
    def metadata(self) -> AsyncMetadata:
        """The entity tree of these sidecars."""
        return AsyncMetadata(self)

    async def close(self) -> None:
        """As Client.close."""
        await asyncio.wrap_future(self._close())

    async def __aenter__(self) -> "AsyncClient":
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()
