"""Getting a lease, and not leaving one behind when the caller gives up."""

import asyncio
import contextlib
from collections.abc import Iterable, Iterator

from . import _trace
from ._clock import Seconds, now, seconds
from ._core import Answer, Core
from ._errors import Busy, Denied, Error, Invalid, Lost, Unavailable, Unknown, expect
from ._keeper import Keeper
from ._link import Link
from ._tenure import deadline
from ._values import Ended, Lease, duration_of, lease_if_set, lease_of, seconds_of
from .v1 import lease_pb2 as wire

# Renewals of a grant that arrived late, before it is handed out as it is.
_MAX_REFRESHES = 3
# Of a time by a sidecar's clock, the share that has surely passed by the caller's.
_SURELY_PASSED = 0.98


class Request:
    def __init__(
        self,
        resource: str | Iterable[str],
        *,
        ttl: Seconds,
        wait: Seconds,
        holder: str | None,
        label: str,
        shared: bool = False,
        limit: int = 0,
    ) -> None:
        self.resources = [resource] if isinstance(resource, str) else list(_each(resource))
        expect(str, holder="" if holder is None else holder, label=label)
        expect(int, shared=shared, limit=limit)
        self.wait, self.holder = seconds("wait", wait), holder
        lifetime = duration_of(seconds("ttl", ttl))
        self._call = wire.SessionRequest()
        if len(self.resources) == 1:
            one = wire.AcquireRequest(resource=self.resources[0], holder=holder, ttl=lifetime, label=label)
            one.shared, one.limit = shared or limit != 0, limit
            self._call.acquire.CopyFrom(one)
        elif shared or limit:
            raise Invalid(f"{self.resources} are not one resource, and only a lease on one can be shared")
        else:
            several = wire.AcquireAllRequest(resources=self.resources, holder=holder, ttl=lifetime, label=label)
            self._call.acquire_all.CopyFrom(several)

    def call(self, holder: str, id: str, wait: float) -> wire.SessionRequest:
        asked = self._call.acquire if len(self.resources) == 1 else self._call.acquire_all
        asked.holder, asked.request_id = holder, id
        asked.wait.CopyFrom(duration_of(wait))
        return self._call


def _each(resources: Iterable[str]) -> Iterator[str]:
    if isinstance(resources, bytes) or not isinstance(resources, Iterable):
        expect(str, resource=resources)
    for resource in resources:
        expect(str, resource=resource)
        yield resource


async def acquire(core: Core, request: Request) -> Keeper:
    waits_until = now() + request.wait
    while True:
        try:
            return await _Attempt(core, request, waits_until).run()
        except Lost:
            # It was granted, and expired while this process was paused: queue again.
            if now() >= waits_until:
                raise


class _Attempt:
    """All that is done under one request id."""

    def __init__(self, core: Core, request: Request, waits_until: float) -> None:
        self._core, self._request, self._waits_until = core, request, waits_until
        self._id, self._trace = core.fresh_id(), _trace.current()
        self._holder = core.holder if request.holder is None else request.holder
        self._too_old = 0
        self._may_be_there = False

    async def run(self) -> Keeper:
        try:
            return await self._take()
        except BaseException as error:
            if self._may_be_there and not isinstance(error, Invalid | Denied | Unavailable):
                for resource in self._request.resources:
                    self._core.scheduler.chore(self._withdraw(resource))
            raise

    async def _take(self) -> Keeper:
        answer = await self._core.persist(lambda endpoint: self._core.attempt(endpoint, self._ask), self._waits_until)
        reply = answer.value.acquire if answer.value.HasField("acquire") else answer.value.acquire_all
        if not reply.granted:
            self._may_be_there = answer.after_doubt
            raise _busy(self._request.resources[0], reply)
        leases = tuple(map(lease_of, [reply.lease] if isinstance(reply, wire.AcquireResponse) else reply.leases))
        # The sidecar had the call after it was sent, and counts the TTL from after the wait.
        sent = answer.sent + min(seconds_of(reply.waited), now() - answer.sent) * _SURELY_PASSED
        valid_for = seconds_of(reply.valid_for)
        for _ in range(_MAX_REFRESHES):
            if now() <= sent + valid_for / 3:
                break
            sent, valid_for = await self._refresh(leases)
        if now() >= deadline(sent, valid_for):
            raise Lost(leases[0].resource, Ended.EXPIRED)
        return Keeper(self._core, leases, sent, valid_for, self._trace)

    async def _ask(self, link: Link) -> wire.SessionResponse:
        wait = max(self._waits_until - now(), 0)
        self._may_be_there = True
        try:
            return await link.call(self._request.call(self._holder, self._id, wait), self._trace, wait)
        except Invalid as error:
            # A sidecar without AcquireAll says only that it lacks the call. The others get a try each.
            if not str(error).endswith("that this sidecar lacks"):
                raise
            self._too_old += 1
            kind = Unavailable if self._too_old < len(self._core.settings.addresses) else Invalid
            raise kind("the sidecar is too old to grant several leases at once") from None

    async def _refresh(self, leases: tuple[Lease, ...]) -> tuple[float, float]:
        """A grant that was long on its way, or that an older sidecar kept waiting, has little time left."""

        async def renew(lease: Lease) -> Answer[wire.SessionResponse]:
            request = wire.SessionRequest(renew=wire.RenewRequest(resource=lease.resource, token=lease.token))
            try:
                answer = await self._core.send(request, self._trace)
            except Error as error:
                raise Unknown(f"granted, but not renewed: {error}") from None
            if not answer.value.renew.renewed:
                raise Lost(lease.resource, Ended.REFUSED)
            return answer

        tasks = [self._core.scheduler.spawn(renew(it)) for it in leases]
        return min((it.sent, seconds_of(it.value.renew.valid_for)) for it in await asyncio.gather(*tasks))

    async def _withdraw(self, resource: str) -> None:
        request = wire.WithdrawRequest(resource=resource, holder=self._holder, request_id=self._id)
        # If this fails too, the place or the lease expires.
        with contextlib.suppress(Error):
            await self._core.send(wire.SessionRequest(withdraw=request), self._trace)


def _busy(resource: str, reply: wire.AcquireResponse | wire.AcquireAllResponse) -> Busy:
    current, causes = lease_if_set(reply.current), []
    if current:
        causes.append(f"{'shared' if current.shared else 'held'} by {current.holder!r} with token {current.token}")
    if isinstance(reply, wire.AcquireAllResponse):
        resource = reply.busy_resource
    elif reply.cause:
        causes.append(reply.cause)
    cause = ", and ".join(causes) or "an earlier request waits for it, or it is closed after a revoke"
    return Busy(f"{resource!r} is busy: {cause}", resource, current)
