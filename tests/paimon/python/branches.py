"""Usage: branches.py URI LEASEGATE PART... Checks branches, tags, rollback and pins by the rows that they give.

With the AWS_* variables set, the warehouse is in S3.
"""

import json
import os
import subprocess
import sys
import time
import urllib.request
from typing import Any

import pyarrow as pa
from pypaimon import CatalogFactory, Schema
from pypaimon.schema.data_types import AtomicType
from pypaimon.schema.schema_change import SchemaChange
from support import TOKEN, WAREHOUSE, read, write

URI, LEASEGATE = sys.argv[1:3]
COLUMNS = pa.schema([pa.field("dt", pa.string(), nullable=False), pa.field("k", pa.int32(), nullable=False)])


def connect() -> Any:
    options = {"metastore": "rest", "uri": URI, "warehouse": WAREHOUSE, "token.provider": "bear", "token": TOKEN}
    if os.environ.get("AWS_ENDPOINT_URL", "").startswith("http://127.0.0.1:"):
        options |= {
            "fs.s3.endpoint": os.environ["AWS_ENDPOINT_URL"],
            "fs.s3.accessKeyId": os.environ["AWS_ACCESS_KEY_ID"],
            "fs.s3.accessKeySecret": os.environ["AWS_SECRET_ACCESS_KEY"],
            "fs.s3.region": os.environ["AWS_REGION"],
            "fs.s3.path-style-access": "true",
        }
    return CatalogFactory.create(options)


catalog = connect()


def check(what: str, found: object, wanted: object) -> None:
    assert found == wanted, f"{what}: found {found}, wanted {wanted}"


def create(name: str, options: dict[str, str] | None = None, keys: list[str] | None = None) -> Any:
    schema = Schema.from_pyarrow_schema(COLUMNS, partition_keys=["dt"], primary_keys=keys, options=options)
    catalog.create_table(name, schema, False)
    return catalog.get_table(name)


def add(name: str, k: int, dt: str = "x") -> None:
    write(catalog.get_table(name), pa.table({"dt": [dt], "k": [k]}, COLUMNS))


def keys(name: str, options: dict[str, str] | None = None) -> list[int]:
    return [row[1] for row in read(catalog.get_table(name), options)]


def set_options(name: str, options: dict[str, str]) -> None:
    catalog.alter_table(name, [SchemaChange.set_option(key, value) for key, value in options.items()])


def pin(*args: str) -> Any:
    command = [LEASEGATE, "pin", *args, "--catalog", URI, "--json"]
    return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE, timeout=60).stdout)["view"]


def rows_of(branch: Any) -> list[tuple[Any, ...]]:
    """Reads one branch of a pinned view."""
    return read(catalog.get_table(branch["identifier"]), branch["options"]) if branch["options"] else []


def history() -> None:
    for name, options, primary in [("b.appended", {}, []), ("b.keyed", {"bucket": "1"}, ["dt", "k"])]:
        table, work = create(name, options, primary), f"{name}$branch_work"
        for k in (1, 2, 3):
            add(name, k)
        table.create_tag("by-client", 1)
        catalog.create_tag(name, "by-catalog", 2, "1d")
        check("the tags", catalog.list_tags_paged(name).elements, ["by-catalog", "by-client"])
        check("the client's tag", catalog.get_tag(name, "by-client").snapshot.id, 1)
        check("the client's tag", keys(name, {"scan.tag-name": "by-client"}), [1])
        check("the catalog's tag", keys(name, {"scan.tag-name": "by-catalog"}), [1, 2])

        catalog.create_branch(name, "empty")
        check("an empty branch", keys(f"{name}$branch_empty"), [])
        add(f"{name}$branch_empty", 9)
        check("its first commit", keys(f"{name}$branch_empty"), [9])
        catalog.create_branch(name, "work", "by-client")
        add(work, 4)
        catalog.alter_table(work, [SchemaChange.add_column("n", AtomicType("INT"))])
        check("a branch from a tag", read(catalog.get_table(work)), [("x", 1, None), ("x", 4, None)])
        check("main", read(catalog.get_table(name)), [("x", 1), ("x", 2), ("x", 3)])

        table.rollback_to(2)
        check("after a rollback", keys(name), [1, 2])
        add(name, 5)
        check("a commit after it", keys(name), [1, 2, 5])
        check("the reused id", keys(name, {"scan.snapshot-id": "3"}), [1, 2, 5])
        table.rollback_to("by-catalog")
        add(name, 6)
        check("a commit after a rollback to a tag", keys(name), [1, 2, 6])

        catalog.fast_forward(name, "work")
        catalog.drop_branch(name, "work")
        check("the branches", catalog.list_branches(name), ["empty"])
        write(
            catalog.get_table(name),
            pa.table({"dt": ["x"], "k": [7], "n": [70]}, COLUMNS.append(pa.field("n", pa.int32()))),
        )
        check("after a fast-forward", read(catalog.get_table(name)), [("x", 1, None), ("x", 4, None), ("x", 7, 70)])
        check("the branch's snapshot", keys(name, {"scan.snapshot-id": "2"}), [1, 4])
        check("the tags that are left", catalog.list_tags_paged(name).elements, ["by-client"])


def post(path: str, body: object | None) -> Any:
    data = None if body is None else json.dumps(body).encode()
    with urllib.request.urlopen(f"{URI}/v1/p/databases/b/tables/{path}", data, timeout=60) as answer:
        return json.load(answer)


def leases() -> None:
    create("b.leased", {"rest.commit.lock-enabled": "true", "leasegate.commit-lease": "5m"})
    catalog.create_branch("b.leased", "side")
    holder = {"tableId": post("leased", None)["id"], "commitUser": "holder"}
    check("main's lease", post("leased/commit-lock", holder)["acquired"], True)
    add("b.leased$branch_side", 1)
    check("the other branch", keys("b.leased$branch_side"), [1])
    check("main's lease afterwards", post("leased/commit-lock/renew", holder)["acquired"], True)


def evolution() -> None:
    """Nested columns, and changes that the readers must apply to older files."""
    point = pa.struct([("x", pa.int32())])
    before = pa.schema(
        [("k", pa.int32()), ("p", point), ("l", pa.list_(pa.int32())), ("m", pa.map_(pa.string(), pa.int32()))]
    )
    catalog.create_table("b.nested", Schema.from_pyarrow_schema(before), False)
    write(catalog.get_table("b.nested"), pa.table({"k": [1], "p": [{"x": 2}], "l": [[3]], "m": [[("a", 4)]]}, before))
    changes = [
        SchemaChange.update_column_type("k", AtomicType("BIGINT")),
        SchemaChange.add_column(["p", "y"], AtomicType("STRING")),
        SchemaChange.rename_column("l", "list"),
        SchemaChange.drop_column("m"),
        SchemaChange.add_column("m", AtomicType("INT")),
    ]
    catalog.alter_table("b.nested", changes)
    check("the old row", read(catalog.get_table("b.nested")), [(1, {"x": 2, "y": None}, [3], None)])


def drop() -> None:
    table = create("b.dropped")
    add("b.dropped", 1)
    snapshot = f"{table.table_path}/snapshot/snapshot-1"
    check("the file", table.file_io.exists(snapshot), True)
    catalog.drop_table("b.dropped")
    deadline = time.monotonic() + 60
    while table.file_io.exists(snapshot):
        assert time.monotonic() < deadline, "the dropped table's files are still there"
        time.sleep(0.05)


def chain() -> None:
    name, delta = "b.chain", "b.chain$branch_delta"
    options = {
        "chain-table.enabled": "true",
        "bucket": "1",
        "sequence.field": "k",
        "partition.timestamp-pattern": "$dt",
        "partition.timestamp-formatter": "yyyyMMdd",
    }
    table = create(name, options, ["dt", "k"])
    catalog.create_branch(name, "snapshot")
    catalog.create_branch(name, "delta")
    for each in (name, f"{name}$branch_snapshot", delta):
        set_options(each, {"scan.fallback-snapshot-branch": "snapshot", "scan.fallback-delta-branch": "delta"})
    add(name, 1, "20231231")
    add(f"{name}$branch_snapshot", 2, "20240101")
    check("an empty branch's pin", pin(name)["group"]["delta"]["head"], None)
    add(delta, 3, "20240102")

    def pinned_rows() -> list[list[tuple[Any, ...]]]:
        view = pin(name)
        return [rows_of(branch) for branch in (view["main"], view["group"]["snapshot"], view["group"]["delta"])]

    published = [[("20231231", 1)], [("20240101", 2)], [("20240102", 3)]]
    check("the pinned chain", pinned_rows(), published)
    check("pypaimon by itself", keys(name), [1])

    # A whole, readable snapshot that the catalog has not published.
    add(delta, 99, "20240102")
    file = f"{table.table_path}/branch/branch-delta/snapshot/snapshot-2"
    stray = table.file_io.read_file_utf8(file)
    catalog.get_table(delta).rollback_to(1)
    table.file_io.write_file(file, stray)
    check("the stray file", keys(delta, {"scan.snapshot-id": "2"}), [3, 99])
    check("the pinned chain beside it", pinned_rows(), published)
    add(delta, 4, "20240102")
    check("the next commit", pinned_rows()[2], [("20240102", 3), ("20240102", 4)])


def fallback() -> None:
    name = "b.pair"
    create(name)
    catalog.create_branch(name, "old")
    set_options(name, {"scan.fallback-branch": "old"})
    add(name, 1)
    add(name, 2)
    add(f"{name}$branch_old", 3, "y")
    view, explicit = pin(name), pin(name, "--snapshot", "1")
    check("the pins", [view[side]["snapshot_id"] for side in ("preferred", "fallback")], [2, 1])
    check("an explicit snapshot", explicit["preferred"]["snapshot_id"], 1)
    add(name, 4)
    check("the pinned rows", rows_of(view["preferred"]) + rows_of(view["fallback"]), [("x", 1), ("x", 2), ("y", 3)])
    check("the explicit snapshot's rows", rows_of(explicit["preferred"]), [("x", 1)])


catalog.create_database("b", True)
PARTS = {part.__name__: part for part in (history, leases, evolution, drop, chain, fallback)}
for wanted_part in sys.argv[3:]:
    PARTS[wanted_part]()
print("ok")
