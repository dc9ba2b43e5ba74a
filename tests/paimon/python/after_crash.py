"""Usage: after_crash.py URI. Adds a row to the table of writers.py, then prints snapshot 1 and the head."""

import sys

import pyarrow as pa
from support import connect, read, write
from writers import COLUMNS

table = connect(sys.argv[1]).get_table("race.rows")
write(table, pa.table({"writer": [1], "n": [1]}, COLUMNS))
print(read(table, {"scan.snapshot-id": "1"}))
print(read(table))
