"""A stock pypaimon writer. Start as many as you like: they take turns."""

import sys

import pyarrow as pa
from pypaimon import CatalogFactory, Schema

uri = sys.argv[1] if len(sys.argv) > 1 else "http://127.0.0.1:7421"
catalog = CatalogFactory.create(
    {"metastore": "rest", "uri": uri, "warehouse": "demo", "token.provider": "bear", "token": "none"}
)
rows = pa.table({"city": ["Oslo", "Lima"], "visits": [3, 5]})
schema = Schema.from_pyarrow_schema(rows.schema, options={"rest.commit.lock-enabled": "true"})
catalog.create_database("demo", ignore_if_exists=True)
catalog.create_table("demo.visits", schema, ignore_if_exists=True)
table = catalog.get_table("demo.visits")

builder = table.new_batch_write_builder()
writer = builder.new_write()
writer.write_arrow(rows)
builder.new_commit().commit(writer.prepare_commit())

reader = table.new_read_builder()
print("demo.visits has", reader.new_read().to_arrow(reader.new_scan().plan().splits()).num_rows, "rows")
