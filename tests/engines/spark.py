"""Runs Spark SQL for the tests, in as many sessions as they name.

Each line of input is {"session": ..., "statement": ...}, and is answered by a line {"rows": [...]} or {"error": ...}.
A statement that starts with PYTHON is Python, for what only the DataFrame API can do.
"""

import json
import os
import sys
import traceback
from collections import defaultdict

from pyspark.sql import SparkSession

SETTINGS = {
    "spark.sql.extensions": "org.apache.paimon.spark.extensions.PaimonSparkSessionExtensions",
    "spark.driver.host": "127.0.0.1",
    "spark.driver.bindAddress": "127.0.0.1",
    "spark.ui.enabled": "false",
    "spark.ui.showConsoleProgress": "false",
    "spark.sql.session.timeZone": "UTC",
    # For a few rows, these cost more time than they save.
    "spark.sql.shuffle.partitions": "1",
    "spark.sql.adaptive.enabled": "false",
    "spark.sql.codegen.wholeStage": "false",
    "spark.sql.codegen.factoryMode": "NO_CODEGEN",
    "spark.sql.artifact.isolation.enabled": "false",
}


def run(spark: SparkSession, statement: str) -> list[str]:
    def location(table: str) -> str:
        return str(spark.sql(f"SHOW TBLPROPERTIES {table} ('path')").collect()[0]["value"])

    # Paimon reads its settings from the active session.
    spark._jvm.SparkSession.setActiveSession(spark._jsparkSession)
    if statement.startswith("PYTHON "):
        exec(statement.removeprefix("PYTHON "), {"spark": spark, "location": location})
        return []
    return [
        "|".join("NULL" if value is None else str(value) for value in row) for row in spark.sql(statement).collect()
    ]


def main() -> None:
    # The JVM inherits standard output, so the answers get a descriptor of their own.
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    first = SparkSession.builder.master("local[1]").config(map=dict(SETTINGS)).getOrCreate()
    sessions: dict[str, SparkSession] = defaultdict(first.newSession)
    for line in sys.stdin:
        request = json.loads(line)
        try:
            answer = json.dumps({"rows": run(sessions[request["session"]], request["statement"])})
        except Exception as error:
            traceback.print_exc()
            answer = json.dumps({"error": str(error)})
        print(answer, file=answers, flush=True)


if __name__ == "__main__":
    main()
