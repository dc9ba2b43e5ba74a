"""Does in Python what JavaLoad.java does. The recipes are "leasegate", "asyncio", "redis" and "hold"."""

import asyncio
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import leasegate
import redis

address, recipe = sys.argv[1], sys.argv[5]
clients, warm_up, duration = int(sys.argv[2]), int(sys.argv[3]) / 1e3, int(sys.argv[4]) / 1e3
start = time.monotonic() + warm_up


def on_threads(cycle: Callable[[str], object]) -> float:
    def loop(index: int) -> int:
        count = 0
        while time.monotonic() < start + duration:
            cycle(f"bench/{index}")
            count += start <= time.monotonic() < start + duration
        return count

    with ThreadPoolExecutor(clients) as threads:
        return sum(threads.map(loop, range(clients))) / duration


async def on_tasks() -> float:
    async def loop(index: int) -> int:
        count = 0
        while time.monotonic() < start + duration:
            await (await client.acquire(f"bench/{index}")).release()
            count += start <= time.monotonic() < start + duration
        return count

    async with leasegate.AsyncClient(address) as client:
        return sum(await asyncio.gather(*map(loop, range(clients)))) / duration


def with_redis() -> float:
    server = redis.Redis.from_url(f"redis://{address}", max_connections=clients)

    def cycle(name: str) -> None:
        with server.lock(name, timeout=10):
            pass

    return on_threads(cycle)


def with_leasegate() -> float:
    with leasegate.Client(address) as client:
        if recipe != "hold":
            return on_threads(lambda name: client.acquire(name).release())
        guards = [client.acquire(f"held/{index}") for index in range(clients)]
        time.sleep(duration)
        return clients - min(len(client.list("held/")), sum(guard.is_held() for guard in guards))


print(asyncio.run(on_tasks()) if recipe == "asyncio" else with_redis() if recipe == "redis" else with_leasegate())
