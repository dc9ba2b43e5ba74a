"""Why a call gave no result."""

from grpclib.const import Status

from ._values import Ended, Lease


class Error(Exception):
    """Why a call gave no result. Only after Unknown may it have taken effect."""

    # Every field is in `args`, so that an error can be pickled back from a worker process.
    def __str__(self) -> str:
        return str(self.args[0])


class Busy(Error):
    """Someone else has the resource, or is ahead in its queue. `current` is the rival's lease, if it has one."""

    def __init__(self, message: str, resource: str, current: Lease | None) -> None:
        super().__init__(message, resource, current)
        self.resource, self.current = resource, current


class Lost(Error):
    """The lease has ended, for good."""

    def __init__(self, resource: str, reason: Ended) -> None:
        super().__init__(resource, reason)
        self.resource, self.reason = resource, reason

    def __str__(self) -> str:
        return f"the lease on {self.resource!r} is lost: {self.reason.value}"


class Unavailable(Error):
    """No sidecar could serve the call. Nothing was changed."""


class Unknown(Error):
    """The call was sent and not confirmed. It may have taken effect, or may yet."""


class Invalid(Error, ValueError):
    """The request or a setting is malformed or beyond a limit, or the store needs an upgrade."""


class Denied(Error):
    """The credentials are missing, or do not allow this."""


class Refused(Error):
    """The sidecar said no to a metadata call. Nothing was changed."""


class Conflict(Refused):
    """The entity is at another version. Read it again."""


class NotFound(Refused):
    """The entity or an ancestor does not exist, or was dropped, renamed or moved."""


class AlreadyExists(Refused):
    """The name is taken."""


class NotEmpty(Refused):
    """The entity has children."""


class LeaseHeld(Refused):
    """Someone holds the entity's lease, and the write had no token."""


class LeaseLost(Refused):
    """The write's token no longer holds the entity's lease."""


_BY_REASON: dict[str, type[Error]] = {
    "UNAVAILABLE": Unavailable,
    "OVERLOADED": Unavailable,
    "INVALID_ARGUMENT": Invalid,
    "LIMIT_REACHED": Invalid,
    "UPGRADE_NEEDED": Invalid,
    "VERSION_CONFLICT": Conflict,
    "ENTITY_NOT_FOUND": NotFound,
    "NAME_TAKEN": AlreadyExists,
    "NOT_EMPTY": NotEmpty,
    "LEASE_HELD": LeaseHeld,
    "LEASE_LOST": LeaseLost,
}
_BY_CODE: dict[int, type[Error]] = {
    Status.INVALID_ARGUMENT.value: Invalid,
    Status.UNAUTHENTICATED.value: Denied,
    Status.PERMISSION_DENIED.value: Denied,
}


def classify(code: int, reason: str, message: str) -> Error:
    """Only the sidecar's own reason shows that nothing was changed: a proxy gives the same codes afterwards."""
    return (_BY_REASON.get(reason) or _BY_CODE.get(code, Unknown))(message)


def harmless(error: Error) -> Error:
    """The same error for a call that changes nothing, where no outcome is in doubt."""
    return Unavailable(str(error)) if isinstance(error, Unknown) else error


def expect(kind: type, **arguments: object) -> None:
    """Names an argument of the wrong type, which protobuf's own error would not."""
    for name, value in arguments.items():
        if not isinstance(value, kind):
            raise TypeError(f"{name} must be {kind.__name__}, not {type(value).__name__}")
