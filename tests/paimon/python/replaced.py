"""Usage: replaced.py URI. The sidecar empties a table from the manifests that pypaimon wrote."""

import sys

import pyarrow as pa
import requests
from pypaimon import Schema
from support import connect, read, write

OLD = pa.schema([("p", pa.int32()), ("v", pa.string())])
NEW = pa.schema([("p", pa.int32()), ("n", pa.int64())])

uri = sys.argv[1]


def post(call: str, body: object) -> None:
    answer = requests.post(f"{uri}/v1/p/databases/d/tables/t/{call}", json=body, timeout=60)
    assert answer.status_code == 200, answer.text


catalog = connect(uri)
catalog.create_database("d", False)
catalog.create_table("d.t", Schema.from_pyarrow_schema(OLD, partition_keys=["p"]), False)
table = catalog.get_table("d.t")
write(table, pa.table({"p": [1, 2], "v": ["a", "b"]}, OLD))
write(table, pa.table({"p": [2], "v": ["c"]}, OLD))
table.create_tag("old", 2)

fields = [{"id": 0, "name": "p", "type": "INT"}, {"id": 1, "name": "n", "type": "BIGINT"}]
post("replace", {"schema": {"fields": fields, "partitionKeys": ["p"]}})

table = catalog.get_table("d.t")
assert read(table) == []
write(table, pa.table({"p": [2], "n": [7]}, NEW))
assert read(table) == [(2, 7)]
assert [row[0] for row in read(table, {"scan.tag-name": "old"})] == [1, 2, 2]

post("rollback", {"instant": {"type": "snapshot", "snapshotId": 2}})
post("rollback-schema", {"schemaId": 0})
assert read(catalog.get_table("d.t")) == [(1, "a"), (2, "b"), (2, "c")]
print("ok")
