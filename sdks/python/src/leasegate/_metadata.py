"""A tree of versioned entities. Each write has a request id and is repeated until a sidecar answers it."""

import asyncio
import re
from collections.abc import Sequence
from typing import TypeVar

from google.protobuf.message import Message

from . import _trace
from ._acquire import Request, acquire
from ._clock import Seconds, seconds
from ._core import Core
from ._errors import Conflict, Error, Invalid, LeaseHeld, LeaseLost, Lost, NotFound, Unknown, expect, harmless
from ._keeper import Keeper
from ._values import Entity, entity_of
from .v1 import metadata_pb2 as wire

M = TypeVar("M", bound=Message)
# Text such as "catalog:lake/table:orders", or pairs of a kind and a name.
Path = str | Sequence[tuple[str, str]]

_MAX_BODY = 1 << 20
# An attempt under the lease is beaten only if the lease is lost or the entity is replaced.
_MAX_ATTEMPTS = 5
# A backslash makes the next character literal.
_STEP = r"((?:[^\\/:]|\\.)+):((?:[^\\/]|\\.)+)"


def segments(path: Path) -> list[wire.Segment]:
    if not isinstance(path, str):
        return [wire.Segment(kind=kind, name=name) for kind, name in path]
    if not re.fullmatch(f"{_STEP}(?:/{_STEP})*", path, re.DOTALL):
        raise Invalid(f"path {path!r}: each step is KIND:NAME, as in catalog:a/table:b")
    steps = ([re.sub(r"(?s)\\(.)", r"\1", it) for it in step] for step in re.findall(f"{_STEP}/?", path, re.DOTALL))
    return [wire.Segment(kind=kind, name=name) for kind, name in steps]


def _path_of(read: Entity, token: int) -> list[wire.Segment]:
    expect(Entity, read=read)
    expect(int, token=token)
    return segments(read.path)


def _checked(body: bytes) -> bytes:
    """A body beyond gRPC's own limit would be refused without a reason, which reads as unknown."""
    expect(bytes, body=body)
    if len(body) > _MAX_BODY:
        raise Invalid(f"the body has {len(body)} bytes, over the limit of 1 MiB ({_MAX_BODY} bytes)")
    return body


async def _send(core: Core, method: str, request: Message, reply: type[M]) -> M:
    trace, name = _trace.current(), f"MetadataService/{method}"
    return (await core.repeat(lambda link: link.unary(name, request, reply, trace), only_reads=method == "Get")).value


async def get(core: Core, /, path: Path) -> Entity:
    """Reads an entity."""
    return entity_of((await _send(core, "Get", wire.GetRequest(path=segments(path)), wire.GetResponse)).entity)


async def create(
    core: Core, /, path: Path, body: bytes = b"", *, parents: bool = False, request_id: str = ""
) -> Entity:
    """Adds an entity, unless the name is taken. `parents` adds missing ancestors, with empty bodies.

    After Unknown, any write that had a `request_id` can be repeated with it, and gets its first answer.
    """
    request = wire.CreateRequest(path=segments(path), body=_checked(body), create_parents=parents)
    request.request_id = request_id or core.fresh_id()
    return entity_of((await _send(core, "Create", request, wire.CreateResponse)).entity)


async def alter(core: Core, /, read: Entity, body: bytes, *, token: int = 0, request_id: str = "") -> Entity:
    """Replaces the body, if the entity is still at the version read. `token` is that of the entity's lease."""
    request = wire.AlterRequest(path=_path_of(read, token), id=read.id, version=read.version, body=_checked(body))
    request.token, request.request_id = token, request_id or core.fresh_id()
    return entity_of((await _send(core, "Alter", request, wire.AlterResponse)).entity)


async def rename(core: Core, /, read: Entity, to: Path, *, token: int = 0, request_id: str = "") -> Entity:
    """Renames or moves the entity and all below it, if it is still at the version read."""
    request = wire.RenameRequest(path=_path_of(read, token), id=read.id, version=read.version, to=segments(to))
    request.token, request.request_id = token, request_id or core.fresh_id()
    return entity_of((await _send(core, "Rename", request, wire.RenameResponse)).entity)


async def drop(core: Core, /, read: Entity, *, cascade: bool = False, token: int = 0, request_id: str = "") -> None:
    """Drops the entity, if it is still at the version read. Without `cascade`, it must have no children."""
    request = wire.DropRequest(path=_path_of(read, token), id=read.id, version=read.version, cascade=cascade)
    request.token, request.request_id = token, request_id or core.fresh_id()
    await _send(core, "Drop", request, wire.DropResponse)


class Update:
    """The steps of one update. The caller's function runs between them, on the caller's own thread or task."""

    def __init__(self, path: Path, ttl: Seconds, wait: Seconds, holder: str | None) -> None:
        self._path, self._holder = path, holder
        self._ttl, self._wait = seconds("ttl", ttl), seconds("wait", wait)
        self._attempts = 1
        self._is_writing = False
        self.keeper: Keeper | None = None
        self.is_done = False

    async def step(self, core: Core, read: Entity, body: bytes | Lost) -> Entity:
        """Writes what was made of `read`. Gives the new version if `is_done`, or else the next to change."""
        try:
            if isinstance(body, Lost):
                raise body
            if self.keeper and (ended := self.keeper.tenure.look()):
                raise Lost(read.lease_resource, ended)
            written = await self._write(core, read, _checked(body))
        except (Conflict, LeaseHeld, LeaseLost, Lost):
            if self._attempts == _MAX_ATTEMPTS:
                raise
        else:
            self.is_done = True
            await self.finish()
            return written
        self._attempts += 1
        self.end()
        return await self._take_turn(core, read)

    def end(self) -> asyncio.Task[None] | None:
        """On the scheduler. A write whose outcome is unknown gets the rest of the lease to land in."""
        keeper, self.keeper = self.keeper, None
        if keeper and self._is_writing:
            keeper.abandon()
        return keeper.release_in_background() if keeper else None

    async def finish(self) -> None:
        """As `end`, and waits: the caller's next write must not find this lease in its way."""
        if released := self.end():
            await asyncio.shield(released)

    async def _write(self, core: Core, read: Entity, body: bytes) -> Entity:
        self._is_writing = True
        try:
            written = await alter(core, read, body, token=self.keeper.leases[0].token if self.keeper else 0)
        except Error as error:
            self._is_writing = isinstance(error, Unknown)
            raise
        self._is_writing = False
        return written

    async def _take_turn(self, core: Core, read: Entity) -> Entity:
        name = "/".join(f"{kind}:{name}" for kind, name in read.path)
        request = Request(read.lease_resource, ttl=self._ttl, wait=self._wait, holder=self._holder, label=name[:256])
        try:
            self.keeper = await acquire(core, request)
        except Unknown as error:
            # A lease in doubt does not put the entity in doubt.
            raise harmless(error) from None
        current = await get(core, self._path)
        # The name may now belong to another entity, which this lease does not cover.
        if current.id != read.id:
            raise NotFound(f"{name} was dropped, renamed or moved")
        return current
