"""Races stock pypaimon writers on one table, reads it back, and prints the figures as JSON.

Each writer is a process with pypaimon's default retries. The client is not changed: a wrapper round
its commit call counts the attempts, and delays those of the slow writer.
"""

import argparse
import itertools
import json
import math
import multiprocessing
import time
from collections import Counter
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
from pypaimon import Schema
from pypaimon.catalog.rest.rest_catalog import RESTCatalog
from support import connect, read, write

COLUMNS = pa.schema([("writer", pa.int32()), ("n", pa.int32())])
PATIENCE = 120.0

# Forking spares each writer the imports. This process uses no Arrow threads until they have all ended.
processes = multiprocessing.get_context("fork")
published = processes.Value("i", 0)
slow_done = processes.Event()
results: "multiprocessing.Queue[list[Result]]" = processes.Queue()


@dataclass
class Result:
    row: tuple[int, int]
    slow: bool
    attempts: int
    seconds: float
    error: str | None


class Attempts:
    """Counts this process's commit requests, and makes each take `delay` seconds longer."""

    def __init__(self, delay: float) -> None:
        self.count = 0
        send = RESTCatalog.commit_snapshot

        def counted(*args: Any, **kwargs: Any) -> Any:
            self.count += 1
            before = published.value
            time.sleep(delay)
            # On a loaded machine the rivals may need longer than the delay to overtake a first attempt.
            deadline = time.monotonic() + PATIENCE
            while delay and self.count == 1 and published.value < before + 2 and time.monotonic() < deadline:
                time.sleep(0.01)
            return send(*args, **kwargs)

        RESTCatalog.commit_snapshot = counted


def commit(table: Any, row: tuple[int, int], attempts: Attempts, slow: bool) -> Result:
    attempts.count, error, began = 0, None, time.monotonic()
    try:
        write(table, pa.table({"writer": [row[0]], "n": [row[1]]}, COLUMNS))
        with published.get_lock():
            published.value += 1
    except RuntimeError as failure:
        error = str(failure)
    return Result(row, slow, attempts.count, time.monotonic() - began, error)


def run_writer(args: argparse.Namespace, number: int, start: Any) -> None:
    slow = number == args.writers
    table = connect(args.catalog[number % len(args.catalog)]).get_table(args.table)
    attempts = Attempts(args.slow if slow else 0)
    done: list[Result] = []
    start.wait(PATIENCE)
    end = time.monotonic() + args.seconds
    try:
        for n in itertools.count(1):
            done.append(commit(table, (number, n), attempts, slow))
            if slow or (n >= args.commits and time.monotonic() >= end and slow_done.is_set()):
                break
            time.sleep(args.pause)
    finally:
        if slow:
            slow_done.set()
        results.put(done)


def figures(done: list[Result]) -> dict[str, Any]:
    seconds = sorted(result.seconds for result in done)
    return {
        "commits": sum(result.error is None for result in done),
        "failed": sum(result.error is not None for result in done),
        "most_attempts": max(result.attempts for result in done),
        "attempts": dict(sorted(Counter(result.attempts for result in done).items())),
        "median_seconds": round(seconds[len(seconds) // 2], 3),
        "p99_seconds": round(seconds[math.ceil(len(seconds) * 0.99) - 1], 3),
    }


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--catalog", action="append", required=True, help="a URL; repeat it to spread the writers")
    parser.add_argument("--table", default="race.rows", help="created if missing; it must have no rows")
    parser.add_argument("--turns", action=argparse.BooleanOptionalAction, default=True, help="for a new table")
    parser.add_argument("--quick-retry", action="store_true", help="a new table's writers back off from 1 ms")
    parser.add_argument("--writers", type=int, default=16)
    parser.add_argument("--commits", type=int, default=1, help="each writer makes at least this many")
    parser.add_argument("--seconds", type=float, default=0, help="each writer goes on for at least this long")
    parser.add_argument("--pause", type=float, default=0.1, help="seconds between one writer's commits")
    parser.add_argument("--slow", type=float, default=0, help="add one commit whose attempts take this long")
    return parser.parse_args()


def main() -> None:
    args = arguments()
    catalog = connect(args.catalog[0])
    options = {"rest.commit.lock-enabled": str(args.turns).lower()}
    if args.quick_retry:
        options |= {"commit.min-retry-wait": "1ms", "commit.max-retries": "14"}
    catalog.create_database(args.table.split(".")[0], True)
    catalog.create_table(args.table, Schema.from_pyarrow_schema(COLUMNS, options=options), True)

    if not args.slow:
        slow_done.set()
    count = args.writers + bool(args.slow)
    start = processes.Barrier(count)
    writers = [processes.Process(target=run_writer, args=(args, n, start), daemon=True) for n in range(count)]
    for writer in writers:
        writer.start()
    done = [result for _ in writers for result in results.get(timeout=args.seconds + 2 * PATIENCE)]
    for writer in writers:
        writer.join()
        if writer.exitcode:
            raise SystemExit(f"a writer ended with status {writer.exitcode}")

    found = Counter(read(catalog.get_table(args.table)))
    wanted = Counter(result.row for result in done if result.error is None)
    slow = [result for result in done if result.slow]
    report = {
        "fast": figures([result for result in done if not result.slow]),
        "slow": figures(slow) if slow else None,
        "rows": found.total(),
        "missing_rows": (wanted - found).total(),
        "extra_rows": (found - wanted).total(),
    }
    print(json.dumps(report))


if __name__ == "__main__":
    main()
