"""Usage: lifecycle.py URI. Creates, writes, alters, reads and time-travels, on both kinds of table."""

import sys
from importlib.metadata import version

import pyarrow as pa
from pypaimon import Schema
from pypaimon.schema.data_types import AtomicType
from pypaimon.schema.schema_change import SchemaChange
from support import connect, read, write

BEFORE = pa.schema([pa.field("k", pa.int32(), nullable=False), ("v", pa.string())])
AFTER = BEFORE.append(pa.field("n", pa.int64()))


def check(what: str, found: object, wanted: object) -> None:
    assert found == wanted, f"{what}: found {found}, wanted {wanted}"


def live(uri: str, name: str, keyed: bool) -> None:
    catalog = connect(uri)
    options = {"rest.commit.lock-enabled": "true", **({"bucket": "1"} if keyed else {})}
    schema = Schema.from_pyarrow_schema(BEFORE, primary_keys=["k"] if keyed else [], options=options)
    catalog.create_table(name, schema, False)
    table = catalog.get_table(name)
    check("a new table", read(table), [])

    write(table, pa.table({"k": [1, 2], "v": ["a", "b"]}, BEFORE))
    write(table, pa.table({"k": [2, 3], "v": ["c", "d"]}, BEFORE))
    second = [(1, "a"), *([] if keyed else [(2, "b")]), (2, "c"), (3, "d")]
    check("two commits", read(table), second)
    table.create_tag("first", 1)
    table.create_tag("second", 2)
    check("the first tag", read(table, {"scan.tag-name": "first"}), [(1, "a"), (2, "b")])
    # pypaimon 1 travels by tag only.
    if not version("pypaimon").startswith("1."):
        check("snapshot 1", read(table, {"scan.snapshot-id": "1"}), [(1, "a"), (2, "b")])

    catalog.alter_table(name, [SchemaChange.add_column("n", AtomicType("BIGINT"))], False)
    table = catalog.get_table(name)
    write(table, pa.table({"k": [4], "v": ["e"], "n": [40]}, AFTER))
    check("after the alter", read(table), [(*row, None) for row in second] + [(4, "e", 40)])
    check("the second tag", [row[:2] for row in read(table, {"scan.tag-name": "second"})], second)


def main() -> None:
    uri = sys.argv[1]
    catalog = connect(uri)
    catalog.create_database("life", False)
    live(uri, "life.appended", keyed=False)
    live(uri, "life.keyed", keyed=True)
    check("the tables", sorted(catalog.list_tables("life")), ["appended", "keyed"])
    catalog.drop_database("life", cascade=True)
    check("the databases", "life" in catalog.list_databases(), False)
    print("ok")


main()
