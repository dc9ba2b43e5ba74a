"""The Python SDK's driver: for the blocking client or, with the argument `asyncio`, the other. See ../README.md."""

import asyncio
import inspect
import queue
import re
import signal
import sys
import threading
from typing import Any

import leasegate

lines: queue.SimpleQueue[str | None] = queue.SimpleQueue()


async def done(result: Any) -> Any:
    """Lets one text serve both clients. With the blocking one, nothing is ever awaited."""
    return await result if inspect.isawaitable(result) else result


class Driver:
    def __init__(self, is_async: bool) -> None:
        self.is_async = is_async
        self.client: Any = leasegate.AsyncClient() if is_async else leasegate.Client()
        self.is_cancelled = self.is_armed = False
        self.acquiring: asyncio.Task[Any] | None = None
        self.guard: Any = None
        self.entity: Any = None
        self.feeds: dict[str, Any] = {}

    def read(self, loop: asyncio.AbstractEventLoop) -> None:
        for line in sys.stdin:
            self.is_cancelled = line == "cancel\n"
            if not self.is_cancelled:
                lines.put(line.removesuffix("\n"))
            elif self.is_async:
                loop.call_soon_threadsafe(self.interrupt)
            else:
                signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGINT)
        lines.put(None)

    def interrupt(self, *_: object) -> None:
        if self.is_cancelled and self.acquiring:
            self.acquiring.cancel()
        elif self.is_cancelled and self.is_armed:
            self.is_armed = False
            raise KeyboardInterrupt

    async def acquire(self, resources: list[str], holder: str, ttl: float, wait: float, limit: str) -> Any:
        shared, most = limit != "exclusive", 0 if limit == "exclusive" else int(limit)
        try:
            self.is_armed = not self.is_async
            self.interrupt()
            guard = self.client.acquire(resources, holder=holder, ttl=ttl, wait=wait, shared=shared, limit=most)
        finally:
            self.is_armed = False
        if self.is_async:
            self.acquiring = asyncio.create_task(guard)
            self.interrupt()
            return await self.acquiring
        return guard

    def keep(self, guard: Any) -> list[object]:
        self.guard, self.feeds["renewal"] = guard, guard.renewals()
        return [guard.token]

    async def next(self, feed: str) -> Any:
        return await anext(self.feeds[feed]) if self.is_async else next(self.feeds[feed])

    async def protect(self) -> None:
        if self.is_async:
            async with self.guard:
                await asyncio.Event().wait()
        with self.guard:
            self.guard.wait_lost()

    async def lease(self, words: list[str]) -> list[object]:
        match words:
            case ["acquire", holder, resources, ttl, wait, limit]:
                return self.keep(
                    await self.acquire(resources.split(","), holder, int(ttl) / 1e3, int(wait) / 1e3, limit)
                )
            case ["campaign", holder, resource]:
                return self.keep(await done(self.client.campaign(resource, holder=holder)))
            case ["held"]:
                return [str(self.guard.is_held()).lower()]
            case ["remaining"]:
                return [int(self.guard.remaining() * 1000)]
            case ["lost"]:
                return [(await done(self.guard.wait_lost())).name.lower()]
            case ["renewal"]:
                event = await self.next("renewal")
                return [event.ended.name.lower() if event.ended else "retrying" if event.error else "renewed"]
            case ["protect"]:
                await self.protect()
            case ["stop"]:
                self.feeds["renewal"].cancel()
            case ["release" | "abandon" as call]:
                await done(getattr(self.guard, call)())
            case ["check" | "revoke" as call, resource, token]:
                return [str(bool(await done(getattr(self.client, call)(resource, int(token))))).lower()]
            case ["list", prefix]:
                return [
                    ":".join([it.name, *(",".join(each.holder for each in some) for some in (it.leases, it.waiters))])
                    for it in await done(self.client.list(prefix))
                ]
            case ["watch" | "leaders" as call, name]:
                self.feeds[call] = await done(getattr(self.client, call)(name))
            case ["event"]:
                event = await self.next("watch")
                return [event.change.name.lower(), event.resource]
            case ["leader"]:
                leader = await self.next("leaders")
                return [leader.holder if leader else "nobody"]
            case _:
                self.entity = await done(self.entities(words))
                return [self.entity.version, self.entity.body.decode()] if self.entity else []
        return []

    def entities(self, words: list[str]) -> Any:
        def change(entity: leasegate.Entity) -> bytes:
            print("change", entity.body.decode(), sep="\t", flush=True)
            return (lines.get() or "").encode()

        metadata = self.client.metadata
        match words:
            case ["create", path, body]:
                return metadata.create(path, body.encode())
            case ["get", path]:
                return metadata.get(path)
            case ["alter", body, token]:
                return metadata.alter(self.entity, body.encode(), token=int(token))
            case ["rename", path]:
                return metadata.rename(self.entity, path)
            case ["drop"]:
                return metadata.drop(self.entity)
            case ["update", path]:
                return metadata.update(path, change)
        raise NotImplementedError(words)

    async def run(self) -> None:
        signal.signal(signal.SIGINT, self.interrupt)
        threading.Thread(target=self.read, args=[asyncio.get_running_loop()], daemon=True).start()
        while (line := lines.get()) is not None:
            try:
                answer = ["ok", *await self.lease(line.split("\t"))]
            except (KeyboardInterrupt, asyncio.CancelledError):
                answer = ["cancelled"]
            except leasegate.Error as error:
                answer = [re.sub("(?<=.)(?=[A-Z])", "_", type(error).__name__).lower(), error]
            print(*answer, sep="\t", flush=True)


if __name__ == "__main__":
    asyncio.run(Driver(sys.argv[1:] == ["asyncio"]).run())
