"""What the blocking and the asyncio guard share."""

from ._errors import Lost, Unknown
from ._keeper import Keeper
from ._values import Ended, Lease


class BaseGuard:
    def __init__(self, keeper: Keeper) -> None:
        self._keeper, self._tenure = keeper, keeper.tenure

    @property
    def token(self) -> int:
        """The fencing token, to send with every write."""
        return self.lease.token

    @property
    def lease(self) -> Lease:
        """The lease, as it was granted."""
        return self._keeper.leases[0]

    @property
    def leases(self) -> tuple[Lease, ...]:
        """The lease of each resource that was asked for. They share a token."""
        return self._keeper.leases

    def is_held(self) -> bool:
        """Whether the lease is held, by the clock at this moment."""
        return self._tenure.look() is None

    def check(self) -> None:
        """Raises Lost unless the lease is held."""
        if ended := self._tenure.look():
            raise self._loss(ended)

    def remaining(self) -> float:
        """For how many seconds the lease is safe if no further renewal gets through."""
        return self._tenure.remaining()

    def cancel(self) -> None:
        """Stops renewing and ends the guard, at once. A release still frees the resource."""
        self._end_on_purpose()
        self._tenure.end(Ended.CANCELLED)

    def abandon(self) -> None:
        """Stops renewing and leaves the lease to expire, which gives an unanswered write time to land."""
        self._end_on_purpose()
        self._keeper.abandon()

    def _end_on_purpose(self) -> None:
        """The holder is about to end the lease."""

    def _loss(self, ended: Ended) -> Lost:
        return Lost(", ".join(it.resource for it in self.leases), ended)

    def _leave(self, error: BaseException | None) -> Lost | None:
        """At the end of a `with` block. Abandons the lease if a write may be on its way, and gives any loss."""
        ended = self._tenure.look()
        loss = self._loss(ended) if ended is Ended.REFUSED or ended is Ended.EXPIRED else None
        if loss or isinstance(error, Unknown):
            self._keeper.abandon()
        return loss

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of {self.lease.resource!r} with token {self.token}>"
