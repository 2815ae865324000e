"""Apply new Alembic revisions to tables with rows: alembic_on_rows.py ANSWER_FILE, with the request on standard input.

They run on SQLite in memory. `Failure` in rungs/smoke/migrations_on_rows.py describes the answer, which is null if all
went well.
"""

from __future__ import annotations

import contextlib
import json
import os
import re
import sys
from typing import Any

import sqlalchemy
from alembic.operations.batch import ApplyBatchImpl
from alembic.script import ScriptDirectory
from gatekeeper_runtime import alembic_setup, made_up_rows, scripts, tolerant_sqlite  # type: ignore[import-not-found]

# A statement that reads or changes rows, and that is not Alembic's own copying of a table.
USES_ROWS = re.compile(
    r"(?is)(?!.*(_alembic_tmp_|sqlite_\w*(master|schema)))\s*(UPDATE|DELETE|TRUNCATE|SELECT|WITH|DO)\b"
)


def may_have_filled(statements: list[str], violation: dict[str, str]) -> bool:
    """Whether an earlier statement may fill the column or empty the table, given real rows and the real database."""
    for statement in filter(USES_ROWS.match, statements):
        words = re.findall(r"\w+", statement)
        if violation["table"] in words and (violation["column"] in words or words[0].upper() != "UPDATE"):
            return True
    return False


def refused_column(error: Exception, statement: str) -> dict[str, str] | None:
    """SQLite's own ALTER TABLE says this in other words, and names neither the table nor the column."""
    names = re.search(r"(\w+)\W+ADD COLUMN\W+(\w+)", statement)
    if names and "Cannot add a NOT NULL column" in str(error):
        return {"constraint": "NOT NULL", "table": names[1], "column": names[2]}
    return None


def ignore_pythons_defaults() -> None:
    """On SQLite alone, a batch copies the table, and so gives the old rows a column's `default`."""
    add_column = ApplyBatchImpl.add_column

    def without_default(batch: Any, table: str, column: Any, **options: Any) -> None:
        column.default = None
        add_column(batch, table, column, **options)

    ApplyBatchImpl.add_column = without_default


def main(request: dict[str, Any]) -> dict[str, Any] | None:
    new_files = {os.path.abspath(path): path for path in request["new"]}
    config = alembic_setup.enter_project(request)
    script = ScriptDirectory.from_config(config)
    if request["dialect"] not in ("sqlite", None):
        ignore_pythons_defaults()
    statements: list[str] = []
    failures: list[dict[str, Any]] = []

    def on_error(error: Exception) -> None:
        violation = made_up_rows.violation_in(error) or refused_column(error, statements[-1])
        if violation and violation["constraint"] == "NOT NULL":  # every default is 0 here, so "UNIQUE" says nothing
            failures.append(
                {**violation, "error": str(error), "is_certain": not may_have_filled(statements, violation)}
            )

    with tolerant_sqlite.create_engine([], on_error).connect() as connection:
        sqlalchemy.event.listen(connection, "before_cursor_execute", lambda *event: statements.append(event[2]))
        alembic_setup.pose_as(connection.dialect, lambda _: request["dialect"] or "sqlite")
        is_filled = False
        with alembic_setup.migrating(config, script, connection, {}):
            for revision in list(script.walk_revisions())[::-1]:
                path = new_files.get(os.path.abspath(revision.path))
                if path and not is_filled:
                    made_up_rows.fill(connection.connection.dbapi_connection, request["with_nulls"])
                    is_filled = True
                    statements.clear()
                failures.clear()
                with contextlib.suppress(Exception):  # it may need more than SQLite has
                    revision.module.upgrade()
                if path and failures:
                    return {**failures[0], "path": path}
    return None


del sys.path[0]
answer_file = sys.argv.pop()
scripts.answer_and_exit(answer_file, main(json.load(sys.stdin)))
