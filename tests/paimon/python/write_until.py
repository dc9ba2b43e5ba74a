"""Usage: write_until.py URI STOP_FILE. Commits to a table with turns and to one without, and then checks their rows."""

import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pyarrow as pa
from pypaimon import Schema
from support import connect, read, write

COLUMNS = pa.schema([("n", pa.int32())])


def write_until(uri: str, stop: Path, name: str, turns: str) -> None:
    catalog = connect(uri)
    schema = Schema.from_pyarrow_schema(COLUMNS, options={"rest.commit.lock-enabled": turns})
    catalog.create_table(name, schema, False)
    table = catalog.get_table(name)
    written: list[tuple[int]] = []
    while not stop.exists():
        write(table, pa.table({"n": [len(written)]}, COLUMNS))
        written.append((len(written),))
        time.sleep(0.1)
    assert sorted(read(table)) == written, name


with ThreadPoolExecutor() as pool:
    tables = {"d.python_turns": "true", "d.python_plain": "false"}
    for writer in [pool.submit(write_until, sys.argv[1], Path(sys.argv[2]), *table) for table in tables.items()]:
        writer.result()
