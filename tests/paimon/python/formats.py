"""Usage: formats.py URI. Creates a table in a format that only pypaimon comes with, and one with a typo."""

import sys

import pyarrow as pa
from pypaimon import Schema
from support import connect

catalog = connect(sys.argv[1])
catalog.create_database("d", False)
for name in ["lance", "parquett"]:
    schema = Schema.from_pyarrow_schema(pa.schema([("k", pa.int32())]), options={"file.format": name})
    try:
        catalog.create_table(f"d.{name}", schema, False)
    except Exception as error:
        assert "--allow-format" in str(error), error
assert catalog.list_tables("d") == ["lance"]
print("ok")
