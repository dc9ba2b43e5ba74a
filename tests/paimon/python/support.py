"""What the pypaimon scripts share. It works with every pypaimon that the tests pin."""

from typing import Any

import pyarrow as pa
from pypaimon import CatalogFactory

# Paimon's REST test server insists on both.
WAREHOUSE = "tests"
TOKEN = "test-token"


def connect(uri: str) -> Any:
    return CatalogFactory.create(
        {"metastore": "rest", "uri": uri, "warehouse": WAREHOUSE, "token.provider": "bear", "token": TOKEN}
    )


def write(table: Any, rows: pa.Table) -> None:
    """Writes the rows as one commit, under a commit user of its own."""
    builder = table.new_batch_write_builder()
    writer, commit = builder.new_write(), builder.new_commit()
    writer.write_arrow(rows)
    commit.commit(writer.prepare_commit())
    writer.close()
    commit.close()


def read(table: Any, options: dict[str, str] | None = None) -> list[tuple[Any, ...]]:
    """All rows, sorted."""
    builder = (table.copy(options) if options else table).new_read_builder()
    rows = builder.new_read().to_arrow(builder.new_scan().plan().splits())
    return sorted((tuple(row.values()) for row in rows.to_pylist()), key=repr)
