"""What the sidecars report. Times are in seconds. Later releases may add fields and members."""

from dataclasses import dataclass
from enum import Enum

from google.protobuf.duration_pb2 import Duration

from .v1 import lease_pb2, metadata_pb2


class Ended(Enum):
    """How a lease ended."""

    RELEASED = "it was released"
    CANCELLED = "its renewal was cancelled"
    REFUSED = "its renewal was refused"
    EXPIRED = "it expired with no renewal confirmed"
    FORKED = "it belongs to the process that this one was forked from"


@dataclass(frozen=True, kw_only=True)
class Lease:
    """The right to a resource, for a while. Every later lease on the resource has a higher token."""

    resource: str
    holder: str
    token: int
    ttl: float
    label: str
    shared: bool
    limit: int


@dataclass(frozen=True, kw_only=True)
class Check:
    """Who held a resource at one moment. It is true if `held` is. It can be outdated on arrival."""

    held: bool
    current: Lease | None

    def __bool__(self) -> bool:
        return self.held


@dataclass(frozen=True, kw_only=True)
class Waiter:
    """A caller in a resource's queue."""

    holder: str
    label: str
    shared: bool


@dataclass(frozen=True, kw_only=True)
class Resource:
    """A resource that is held, awaited, or closed after a revoke. `waiters` has the first 100, in order."""

    name: str
    leases: tuple[Lease, ...]
    age: float
    waiter_count: int
    waiters: tuple[Waiter, ...]
    closed: bool


class Change(Enum):
    """What a watch's event says. HELD is for leases from before the watch, and SYNCED follows the last of them."""

    HELD = 1
    SYNCED = 2
    GRANTED = 3
    ENDED = 4
    REVOKED = 5
    QUEUED = 6
    LEFT = 7


@dataclass(frozen=True, kw_only=True)
class Event:
    """One event of a watch."""

    change: Change
    resource: str
    lease: Lease | None
    waiter: Waiter | None


@dataclass(frozen=True, kw_only=True)
class Entity:
    """One version of an entity. While someone holds `lease_resource`, writes need that lease's token."""

    id: str
    version: int
    body: bytes
    path: tuple[tuple[str, str], ...]
    lease_resource: str


def seconds_of(wire: Duration) -> float:
    return wire.seconds + wire.nanos / 1e9


def duration_of(seconds: float) -> Duration:
    """A century stands in for anything longer, such as a wait without end."""
    whole, nanos = divmod(round(min(seconds, 100 * 365 * 86_400) * 1e9), 10**9)
    return Duration(seconds=whole, nanos=nanos)


def lease_of(wire: lease_pb2.Lease) -> Lease:
    return Lease(
        resource=wire.resource,
        holder=wire.holder,
        token=wire.token,
        ttl=seconds_of(wire.ttl),
        label=wire.label,
        shared=wire.shared,
        limit=wire.limit,
    )


def lease_if_set(wire: lease_pb2.Lease) -> Lease | None:
    return lease_of(wire) if wire.token else None


def waiter_of(wire: lease_pb2.Waiter) -> Waiter:
    return Waiter(holder=wire.holder, label=wire.label, shared=wire.shared)


def resource_of(wire: lease_pb2.Resource) -> Resource:
    leases = wire.shared_leases or ([wire.lease] if wire.HasField("lease") else [])
    return Resource(
        name=wire.name,
        leases=tuple(map(lease_of, leases)),
        age=seconds_of(wire.age),
        waiter_count=wire.waiter_count,
        waiters=tuple(map(waiter_of, wire.waiters)),
        closed=wire.closed,
    )


def event_of(wire: lease_pb2.WatchResponse) -> Event | None:
    """None for a kind of change that a later release added."""
    try:
        change = Change(wire.change)
    except ValueError:
        return None
    waiter = waiter_of(wire.waiter) if wire.HasField("waiter") else None
    return Event(change=change, resource=wire.resource, lease=lease_if_set(wire.lease), waiter=waiter)


def entity_of(wire: metadata_pb2.Entity) -> Entity:
    path = tuple((step.kind, step.name) for step in wire.path)
    return Entity(id=wire.id, version=wire.version, body=wire.body, path=path, lease_resource=wire.lease_resource)
