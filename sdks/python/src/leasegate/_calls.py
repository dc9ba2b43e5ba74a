"""The lease calls that both clients offer as they are."""

from ._core import Core
from ._errors import Unknown, expect
from ._values import Check, Resource, lease_if_set, resource_of
from .v1 import lease_pb2 as wire


async def check(core: Core, /, resource: str, token: int = 0) -> Check:
    """Asks whether `token` holds the resource, or with token 0 whether anyone does. It fences nothing."""
    expect(str, resource=resource)
    expect(int, token=token)
    answer = await core.send(wire.SessionRequest(check=wire.CheckRequest(resource=resource, token=token)))
    return Check(held=answer.value.check.held, current=lease_if_set(answer.value.check.current))


async def revoke(core: Core, /, resource: str, token: int, *, now: bool = False) -> bool:
    """Ends someone else's lease. False means that it had ended before.

    The resource stays closed for one TTL, so that the holder notices first. `now` frees it at once.
    """
    expect(str, resource=resource)
    expect(int, token=token)
    answer = await core.send(wire.SessionRequest(revoke=wire.RevokeRequest(resource=resource, token=token, now=now)))
    if answer.after_doubt and not answer.value.revoke.revoked:
        raise Unknown("the lease has ended, perhaps by an attempt whose reply was lost")
    return answer.value.revoke.revoked


async def resources(core: Core, /, prefix: str = "") -> list[Resource]:
    """Lists the held, awaited or closed resources whose names start with `prefix`."""
    found: list[Resource] = []
    request = wire.ListRequest(prefix=prefix, page_size=1000)
    while True:
        page = (await core.send(wire.SessionRequest(list=request))).value.list
        found.extend(map(resource_of, page.resources))
        if not page.next_page_token:
            return found
        request.page_token = page.next_page_token
