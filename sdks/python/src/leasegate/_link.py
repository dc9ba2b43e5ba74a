"""One connection to a sidecar, with the Session stream that carries its lease calls."""

import asyncio
import itertools
from collections.abc import Callable
from typing import Any, TypeVar

from google.protobuf.message import Message
from google.rpc.error_details_pb2 import ErrorInfo
from grpclib.client import Channel, Stream
from grpclib.const import Cardinality, Status
from grpclib.exceptions import GRPCError

from ._clock import now
from ._errors import Error, Invalid, Unavailable, Unknown, classify, harmless
from ._scheduler import Scheduler, Work
from ._settings import Address
from ._trace import Trace
from ._values import duration_of
from .v1.lease_pb2 import Cancel, SessionRequest, SessionResponse

M = TypeVar("M", bound=Message)

# Longer than a sidecar waits for its store, so that its own error, with the cause, arrives first.
ATTEMPT_TIMEOUT = 4.0
_CONNECT_TIMEOUT = 2.0
# Bounds how often an outage makes a client connect again.
_SHORTEST_STAY = 0.25
_MAX_UNSENT = 1 << 18
# Far above any valid call. A larger message would break the stream for every other call on it.
_MAX_CALL_BYTES = 64 << 10
# Seconds of silence until a sidecar is asked for a sign of life, and until it is given up.
_PROBE_AFTER, _DEAD_AFTER = 2, 5


def error_of(failure: Exception) -> Error:
    if not isinstance(failure, GRPCError):
        return Unknown(str(failure) or type(failure).__name__)
    if failure.status is Status.UNIMPLEMENTED:
        return Unknown(f"this is not a sidecar's gRPC port: {failure.message}")
    details = failure.details or ()
    reasons = (it.reason for it in details if isinstance(it, ErrorInfo) and it.domain == "leasegate")
    return classify(failure.status.value, next(reasons, ""), failure.message or failure.status.name)


class Link:
    """It never connects again: one address may stand for several sidecars, and a new link may reach another."""

    def __init__(self, scheduler: Scheduler, address: Address, headers: dict[str, str]) -> None:
        self._scheduler, self._headers = scheduler, headers
        self._channel = Channel(address.host, address.port, path=address.path, ssl=address.tls)
        self._dialed = now()
        self._ids = itertools.count(1)
        self._unsent: asyncio.Queue[SessionRequest] = asyncio.Queue()
        self._unanswered: dict[int, asyncio.Future[Any]] = {}
        self._settled = asyncio.Event()
        self._silent_for = 0
        self.is_retired = False
        self.broken: Error | None = None
        self._timer = scheduler.loop.call_later(_CONNECT_TIMEOUT, self._break, Unknown("no answer in 2 s"))
        self._tasks = [scheduler.spawn(self._read())]

    async def ready(self) -> None:
        """It is apart from the calls, so that a failure here leaves nothing in doubt."""
        await self._settled.wait()
        if self.broken:
            raise type(harmless(self.broken))(str(self.broken))

    def close(self) -> None:
        self._break(Unknown("the connection was closed"))

    def open(self, method: str, kind: Cardinality, request: type[Any], reply: type[M], trace: Trace) -> Stream[Any, M]:
        timeout = ATTEMPT_TIMEOUT if kind is Cardinality.UNARY_UNARY else None
        headers = self._headers | trace
        return self._channel.request(f"/leasegate.v1.{method}", kind, request, reply, timeout=timeout, metadata=headers)

    async def call(self, request: SessionRequest, trace: Trace, wait: float = 0) -> SessionResponse:
        """Makes one attempt. Cancelling an Acquire stops it, as a disconnect would."""
        if request.ByteSize() > _MAX_CALL_BYTES:
            raise Invalid("a name or label is over the limit of 1024 bytes, or there are over 32 resources")
        if self._unsent.qsize() >= _MAX_UNSENT:
            raise Unavailable("the sidecar is not reading calls")
        id, limit, kind = next(self._ids), wait + ATTEMPT_TIMEOUT, request.WhichOneof("call")
        sent = SessionRequest(id=id, timeout=duration_of(limit))
        sent.traceparent, sent.tracestate = trace.get("traceparent", ""), trace.get("tracestate", "")
        sent.MergeFrom(request)
        self._unsent.put_nowait(sent)

        def stop() -> None:
            if kind in ("acquire", "acquire_all"):
                self._unsent.put_nowait(SessionRequest(id=id, cancel=Cancel()))

        reply: SessionResponse = await self._answer(id, limit, stop)
        if reply.HasField("failure"):
            if reply.failure.code == Status.UNAVAILABLE.value:
                self._retire()
            raise classify(reply.failure.code, reply.failure.reason, reply.failure.message)
        if reply.WhichOneof("reply") != kind:
            raise Unknown("the sidecar's reply does not match the call")
        return reply

    async def unary(self, method: str, request: Message, reply: type[M], trace: Trace) -> M:
        """Makes one attempt at a call that the Session does not carry."""
        id = next(self._ids)

        # A task of its own, since grpclib can take a cancellation for its own and swallow it.
        async def exchange() -> None:
            try:
                async with self.open(method, Cardinality.UNARY_UNARY, type(request), reply, trace) as stream:
                    await stream.send_message(request, end=True)
                    answer = await stream.recv_message()
                self._resolve(id, Unknown("the sidecar sent no reply") if answer is None else answer)
            except Exception as failure:
                self._resolve(id, error_of(failure))
                away = (Status.UNAVAILABLE, Status.DEADLINE_EXCEEDED, Status.CANCELLED)
                if not isinstance(failure, GRPCError) or failure.status in away:
                    self._retire()

        answer: M = await self._answer(id, ATTEMPT_TIMEOUT, self._scheduler.spawn(exchange()).cancel)
        return answer

    def spawn(self, work: Work[None]) -> asyncio.Task[None]:
        """Starts work that is cancelled when the link breaks."""
        self._tasks.append(self._scheduler.spawn(work))
        return self._tasks[-1]

    async def _answer(self, id: int, limit: float, stop: Callable[[], object]) -> Any:
        future = self._unanswered[id] = self._scheduler.loop.create_future()

        def expire() -> None:
            stop()
            self._resolve(id, Unknown(f"no answer in {limit:.1f} s"))
            self._retire()

        timer = self._scheduler.loop.call_later(limit, expire)
        try:
            return await future
        finally:
            timer.cancel()
            if future.cancelled():
                stop()
            del self._unanswered[id]
            self._close_if_done()

    def _resolve(self, id: int, answer: Message | Error) -> None:
        future = self._unanswered.get(id)
        if future and not future.done():
            future.set_exception(answer) if isinstance(answer, Error) else future.set_result(answer)

    def _retire(self) -> None:
        """New calls go over another connection. This one lasts until its own have been answered."""
        self.is_retired |= now() - self._dialed >= _SHORTEST_STAY
        self._close_if_done()

    def _close_if_done(self) -> None:
        if self.is_retired and not self._unanswered:
            self.close()

    def _break(self, cause: Error) -> None:
        if self.broken:
            return
        self.broken, self.is_retired = cause, True
        self._timer.cancel()
        self._settled.set()
        # Whatever ended the stream, it says nothing of the calls that were on it.
        for id in self._unanswered:
            self._resolve(id, Unknown(str(cause)))
        for task in self._tasks:
            task.cancel()

    def _tick(self) -> None:
        # Ticks are counted, not timed, so that a pause of this process is not taken for the sidecar's.
        self._silent_for += 1
        self._timer = self._scheduler.loop.call_later(1, self._tick)
        if self._silent_for == _PROBE_AFTER:
            self._unsent.put_nowait(SessionRequest())
        elif self._silent_for >= _DEAD_AFTER:
            self._break(Unknown(f"no sign of life in {_DEAD_AFTER} s"))

    async def _read(self) -> None:
        try:
            kind = Cardinality.STREAM_STREAM
            async with self.open("LeaseService/Session", kind, SessionRequest, SessionResponse, {}) as stream:
                await stream.send_request()
                await stream.recv_initial_metadata()
                self._timer.cancel()
                self._tick()
                self._settled.set()
                self.spawn(self._write(stream))
                async for reply in stream:
                    self._silent_for = 0
                    self._resolve(reply.id, reply)
                raise ConnectionError("the sidecar closed the stream")
        except Exception as failure:
            self._break(error_of(failure))
        finally:
            self.close()
            self._channel.close()

    async def _write(self, stream: Stream[SessionRequest, SessionResponse]) -> None:
        try:
            while True:
                await stream.send_message(await self._unsent.get())
        except Exception as failure:
            self._break(error_of(failure))
