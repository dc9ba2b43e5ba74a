"""Leases with fencing tokens, renewed in the background.

with leasegate.Client("127.0.0.1:7420") as client:
    with client.acquire("orders", ttl=10, wait=30) as guard:
        publish(guard.token)

AsyncClient has the same calls for asyncio.
"""

from ._aio import AsyncClient, AsyncFeed, AsyncGuard, AsyncMetadata, AsyncRenewals
from ._blocking import Client, Feed, Guard, Metadata, Renewals
from ._errors import (
    AlreadyExists,
    Busy,
    Conflict,
    Denied,
    Error,
    Invalid,
    LeaseHeld,
    LeaseLost,
    Lost,
    NotEmpty,
    NotFound,
    Refused,
    Unavailable,
    Unknown,
)
from ._tenure import Renewal
from ._values import Change, Check, Ended, Entity, Event, Lease, Resource, Waiter

__all__ = [
    "AlreadyExists",
    "AsyncClient",
    "AsyncFeed",
    "AsyncGuard",
    "AsyncMetadata",
    "AsyncRenewals",
    "Busy",
    "Change",
    "Check",
    "Client",
    "Conflict",
    "Denied",
    "Ended",
    "Entity",
    "Error",
    "Event",
    "Feed",
    "Guard",
    "Invalid",
    "Lease",
    "LeaseHeld",
    "LeaseLost",
    "Lost",
    "Metadata",
    "NotEmpty",
    "NotFound",
    "Refused",
    "Renewal",
    "Renewals",
    "Resource",
    "Unavailable",
    "Unknown",
    "Waiter",
]
