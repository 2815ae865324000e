"""Applies new migrations to tables with made-up rows, in a throw-away database. The tests' tables start empty."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from gatekeeper.core.schema import build
from gatekeeper.core.text import one_line
from gatekeeper.report import Finding
from gatekeeper.rules import finding
from gatekeeper.rungs.smoke.project_change import ProjectChange
from gatekeeper.rungs.smoke.subject import CannotCheck, ScriptRun, line_of


@dataclass(frozen=True)
class Failure:
    """What runtime/django_on_rows.py or runtime/alembic_on_rows.py found."""

    path: str  # of the migration
    error: str
    # Certain, and not the effect of SQLite, or of rows that an earlier step would have mended if they were real.
    is_certain: bool
    constraint: str = ""  # "NOT NULL" or "UNIQUE"
    table: str = ""
    column: str = ""


def added(change: ProjectChange, migrations: list[str]) -> list[str]:
    """Return those of the head's migrations that the base does not have."""
    return [path for path in migrations if path in change.head.tree and change.old_path(path) not in change.base.tree]


def findings(change: ProjectChange, run: Callable[[bool], ScriptRun]) -> list[Finding]:
    """`run` applies the migrations, and is told whether a row is to have NULL wherever that is allowed."""

    def failure_of(with_nulls: bool) -> Failure | None:
        answer = run(with_nulls).answer
        return build(Failure, answer) if answer else None

    try:
        on_sparse_rows = failure_of(with_nulls=True)
        on_full_rows = on_sparse_rows and failure_of(with_nulls=False)
    except CannotCheck as error:
        return [finding("smoke/not-checked", f"could not apply the new migrations: {error}", detail=error.detail)]
    failure = on_full_rows or on_sparse_rows
    if failure is None:
        return []
    path, column = failure.path, f"{failure.table}.{failure.column}"
    line = line_of(change.head.tree, path, failure.column.removesuffix("_id")) if failure.column else None
    if not failure.is_certain:
        message = f"could not check this migration on made-up rows in SQLite: {one_line(failure.error)}"
        return [finding("smoke/not-checked", message, path, line, fix="try it on a copy of a real database")]
    if not on_full_rows:
        return [finding("smoke/migration-on-nulls", f"the migration fails if any row has NULL in {column}", path, line)]
    causes = {
        "NOT NULL": f"{column} may not be NULL, and the old rows get no value",
        "UNIQUE": f"{column} must be unique, and the old rows all get one value",
    }
    message = f"the migration fails on a table that has rows: {causes.get(failure.constraint, one_line(failure.error))}"
    return [
        finding("smoke/migration-on-rows", message, path, line, fix="" if failure.constraint else "correct the error")
    ]
