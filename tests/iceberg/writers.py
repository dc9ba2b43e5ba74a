"""Races stock pyiceberg writers on a new table, one of them slow, and prints a line of JSON."""

import argparse
import itertools
import json
import logging
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa
from pyiceberg.catalog import load_catalog
from pyiceberg.exceptions import CommitFailedException
from pyiceberg.io.pyarrow import PyArrowFileIO

SCHEMA = pa.schema([("n", pa.int64())])
numbers = itertools.count()
pace = threading.local()


class PacedIO(PyArrowFileIO):  # type: ignore[misc]
    """Each attempt to commit writes one manifest list, so that is where a writer is made slow."""

    def new_output(self, location: str) -> Any:
        if "/snap-" in location:
            time.sleep(pace.seconds)
        return super().new_output(location)


@dataclass
class Tally:
    rows: list[int] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)


def write(table: Any, tries: int, attempt: float, rest: float, end: float) -> Tally:
    pace.seconds, tally = attempt, Tally()
    while time.monotonic() + rest < end:
        time.sleep(rest)
        row = next(numbers)
        for left in reversed(range(tries)):
            try:
                table.refresh().append(pa.table({"n": [row]}, SCHEMA))
                tally.rows.append(row)
                break
            except CommitFailedException as error:
                if not left:
                    tally.errors.append(type(error).__name__)
    return tally


def figures(tallies: list[Tally]) -> dict[str, int]:
    return {"commits": sum(len(it.rows) for it in tallies), "failed": sum(len(it.errors) for it in tallies)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("uri")
    parser.add_argument("table", help="NAMESPACE.TABLE")
    parser.add_argument("--seconds", type=float, default=20)
    parser.add_argument("--appenders", type=int, default=4)
    parser.add_argument("--slow-seconds", type=float, default=1, help="added to each attempt of the slow writer")
    parser.add_argument("--tries", type=int, default=1, help="the program's own, for pyiceberg before 0.12")
    parser.add_argument("--setting", action="append", default=[], metavar="KEY=VALUE", help="of the client")
    args = parser.parse_args()
    logging.disable(logging.WARNING)

    settings = {"uri": args.uri, "py-io-impl": f"{__name__}.PacedIO", **dict(it.split("=", 1) for it in args.setting)}
    catalog = load_catalog("test", **settings)
    catalog.create_namespace_if_not_exists(args.table.rpartition(".")[0])
    shown = catalog.create_table(args.table, SCHEMA, properties={"leasegate.turns": "true"})
    tables = [load_catalog("test", **settings).load_table(args.table) for _ in range(args.appenders + 1)]
    end = time.monotonic() + args.seconds
    with ThreadPoolExecutor(len(tables)) as threads:
        slow = threads.submit(write, tables[0], args.tries, args.slow_seconds, 2, end)
        fast = list(threads.map(lambda table: write(table, args.tries, 0.02, 0, end), tables[1:]))

    told = Counter(row for tally in [*fast, slow.result()] for row in tally.rows)
    kept = Counter(shown.refresh().scan().to_arrow()["n"].to_pylist())
    losses = {"missing": (told - kept).total(), "extra": (kept - told).total()}
    print(json.dumps({"fast": figures(fast), "slow": figures([slow.result()]), **losses}))


if __name__ == "__main__":
    main()
