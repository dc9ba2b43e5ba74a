"""Keeps the leases of one grant alive, through whichever sidecar answers."""

import asyncio
import math
import random

from ._clock import now
from ._core import Core
from ._errors import Error, Unknown
from ._scheduler import Job
from ._tenure import Tenure
from ._trace import Trace
from ._values import Ended, Lease, seconds_of
from .v1.lease_pb2 import ReleaseRequest, RenewRequest, SessionRequest

# Unanswered attempts at one renewal.
_MAX_IN_FLIGHT = 3
# Later attempts are left out of the trace, or a long hold would make an endless one.
_TRACED_ATTEMPTS = 20


class Keeper:
    """It is made on the scheduler, and costs a timer there. Any thread may call `release` and `abandon`."""

    def __init__(self, core: Core, leases: tuple[Lease, ...], sent: float, valid_for: float, trace: Trace) -> None:
        self.leases, self.tenure = leases, Tenure(sent, valid_for)
        self._core, self._trace, self._ttl = core, trace, leases[0].ttl
        # Whoever pops it decides between a release and none.
        self._owed = [True]
        self._next_at = sent + valid_for / 3
        self._attempts = self._total = self._latest = 0
        # The endpoint of each unanswered attempt.
        self._in_flight: dict[asyncio.Task[None], int] = {}
        self._timer: asyncio.TimerHandle | None = None
        core.held.add(self.release_in_background)
        self.tenure.listen(self._changed)
        self._tick()

    def release(self) -> Job[None] | None:
        """Ends the lease here, and then frees the resource, if there is still one to free."""
        if not self._settle(Ended.RELEASED):
            return None
        return Job(self._core.scheduler, self._send_releases).start(is_chore=True)

    def release_in_background(self) -> asyncio.Task[None] | None:
        """As `release`, on the scheduler, and with a failure only logged."""

        async def release() -> None:
            try:
                await self._send_releases()
            except Error as error:
                self.note_failure(error)

        return self._core.scheduler.chore(release()) if self._settle(Ended.RELEASED) else None

    def abandon(self) -> None:
        self._settle(Ended.CANCELLED)

    def note_failure(self, error: Error) -> None:
        line = f"the lease on {self.leases[0].resource!r} was not released, and will expire: {error}"
        self._core.scheduler.soon(lambda: self._core.scheduler.log.warn(line))

    def _settle(self, why: Ended) -> bool:
        ended = self.tenure.end(why)
        try:
            self._owed.pop()
        except IndexError:
            return False
        if ended is Ended.CANCELLED:
            self._core.scheduler.soon(self._tick)
        # Of several leases, a refusal may have ended only one.
        return ended is not Ended.FORKED and (ended is not Ended.REFUSED or len(self.leases) > 1)

    async def _send_releases(self) -> None:
        requests = [SessionRequest(release=ReleaseRequest(resource=it.resource, token=it.token)) for it in self.leases]
        answers = await asyncio.gather(*(self._core.send(it, self._trace) for it in requests), return_exceptions=True)
        errors = [it for it in answers if isinstance(it, BaseException)]
        if len(errors) == len(answers):
            raise next((it for it in errors if isinstance(it, Unknown)), errors[0])
        if errors:
            raise Unknown(f"released in part: {errors[0]}")

    def _changed(self) -> None:
        if self.tenure.look():
            self._core.scheduler.soon(self._tick)

    def _tick(self) -> None:
        if self._timer:
            self._timer.cancel()
        if ended := self.tenure.look():
            self._wind_up(ended)
            return
        moment = now()
        if self._next_at <= moment and len(self._in_flight) < _MAX_IN_FLIGHT:
            self._begin(moment)
        send_in = self._next_at - moment if len(self._in_flight) < _MAX_IN_FLIGHT else math.inf
        # Short enough to renew in time after a suspend, and long enough for many guards to be cheap.
        nap = min(max(self._ttl / 5, 1), 5)
        self._timer = self._core.scheduler.loop.call_later(min(send_in, self.tenure.remaining(), nap), self._tick)

    def _wind_up(self, ended: Ended) -> None:
        if self.release_in_background not in self._core.held:
            return
        self.tenure.forget(self._changed)
        self._stop_attempts()
        if ended is Ended.CANCELLED and self._owed:
            # Until it has expired, closing the client still frees it.
            self._timer = self._core.scheduler.loop.call_later(self._ttl, self.abandon)
            return
        self._core.held.remove(self.release_in_background)
        if ended in (Ended.REFUSED, Ended.EXPIRED):
            resource, token = self.leases[0].resource, self.leases[0].token
            self._core.scheduler.log.warn(f"the lease on {resource!r} with token {token} is lost: {ended.value}")

    def _stop_attempts(self) -> None:
        for task in self._in_flight:
            task.cancel()
        self._in_flight.clear()

    def _begin(self, moment: float) -> None:
        count = len(self._core.settings.addresses)
        in_turn = [(self._latest + step) % count for step in range(1, count + 1)]
        # The last slot goes to a sidecar that is not silent already, or a frozen one would take them all.
        if len(self._in_flight) + 1 == _MAX_IN_FLIGHT:
            in_turn.sort(key=lambda it: it in self._in_flight.values())
        self._latest = in_turn[0] if self._attempts else self._core.preferred
        self._attempts += 1
        self._total += 1
        # With one sidecar, a second attempt could only queue behind the first.
        self._next_at = moment + min(self._ttl / 6, 2) if count > 1 else math.inf
        self._in_flight[self._core.scheduler.spawn(self._renew(self._latest, moment))] = self._latest

    async def _renew(self, endpoint: int, sent: float) -> None:
        answers: list[float | Error]
        if len(self.leases) == 1:
            answers = [await self._renew_one(endpoint, self.leases[0])]
        else:
            answers = await asyncio.gather(*(self._renew_one(endpoint, it) for it in self.leases))
        if task := asyncio.current_task():
            self._in_flight.pop(task, None)
        if error := next((it for it in answers if isinstance(it, Error)), None):
            self.tenure.publish(error)
            # Short at first, since the next endpoint is probably well.
            pause = min(0.002 * 2 ** min(self._attempts, 10), self._ttl / 20, 0.5) * random.uniform(0.5, 1)
            self._next_at = min(self._next_at, now() + pause)
        else:
            valid_for = min(it for it in answers if not isinstance(it, Error))
            self.tenure.confirm(sent, valid_for)
            self._stop_attempts()
            if self._attempts > 1:
                self._core.preferred = endpoint
            self._attempts, self._next_at = 0, sent + valid_for / 3
        self._tick()

    async def _renew_one(self, endpoint: int, lease: Lease) -> float | Error:
        request = SessionRequest(renew=RenewRequest(resource=lease.resource, token=lease.token))
        trace = self._trace if self._total <= _TRACED_ATTEMPTS else {}
        try:
            reply = (await self._core.attempt(endpoint, lambda link: link.call(request, trace))).value.renew
        except Error as error:
            return error
        if not reply.renewed:
            self.tenure.end(Ended.REFUSED)
        return seconds_of(reply.valid_for)
