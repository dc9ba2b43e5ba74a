"""Usage: partitions.py URI. Writes a table for each partition type, which Partitions.java then compares."""

import sys
from datetime import date, datetime, time
from decimal import Decimal

import pyarrow as pa
from pypaimon import Schema
from support import connect, write

COLUMNS = [
    (pa.string(), ["a", "longer than seven", "é", None]),
    (pa.bool_(), [True, False]),
    (pa.int8(), [-128, 7]),
    (pa.int16(), [-300, 7]),
    (pa.int32(), [-70000, 7, None]),
    (pa.int64(), [-(2**63), 7]),
    (pa.float32(), [0.5, -1e10]),
    (pa.float64(), [0.1, 1e-5]),
    (pa.decimal128(5, 2), [Decimal("-0.50"), Decimal("123.45")]),
    (pa.decimal128(30, 4), [Decimal("-12345678901234567890.1234"), Decimal(0)]),
    (pa.date32(), [date(2024, 2, 29), date(1969, 12, 31)]),
    (pa.time32("ms"), [time(1, 2, 3)]),
    (pa.timestamp("ms"), [datetime(2024, 1, 2, 3, 4), datetime(2024, 1, 2, 3, 4, 5, 6000)]),
    (pa.timestamp("us"), [datetime(2024, 1, 2, 3, 4, 5, 6)]),
]

catalog = connect(sys.argv[1])
catalog.create_database("python", False)
for index, (kind, values) in enumerate(COLUMNS):
    name, columns = f"python.t{index}", pa.schema([("k", pa.int32()), ("p", kind)])
    catalog.create_table(name, Schema.from_pyarrow_schema(columns, partition_keys=["p"]), False)
    for _ in range(2):
        write(catalog.get_table(name), pa.table({"k": range(len(values)), "p": values}, columns))
    listed = catalog.list_partitions_paged(name).elements
    assert [it.record_count for it in listed] == [2] * len(values), (kind, listed)
print("ok")
