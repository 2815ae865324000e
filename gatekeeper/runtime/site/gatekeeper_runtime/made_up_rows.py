"""Fills the tables of a throw-away SQLite database, so that a migration meets rows as it would in production."""

from __future__ import annotations

import re
import sqlite3

ROWS = (1, 2)  # two, so that one value for all rows breaks a unique constraint
# SQLite's words for what would fail on any database. The table may be the temporary one that replaces it.
_VIOLATION = re.compile(r"(NOT NULL|UNIQUE) constraint failed: (?:_alembic_tmp_|new__)?(\w+)\.(\w+)")


def fill(database: sqlite3.Connection, with_nulls: bool) -> None:
    """Put the same values into every table, so that each foreign key finds its row.

    With `with_nulls`, the last row has NULL wherever that is allowed.
    """
    database.execute("PRAGMA foreign_keys = OFF")
    database.execute("PRAGMA ignore_check_constraints = ON")  # made-up values cannot meet them
    for (table,) in database.execute(
        "SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT LIKE 'sqlite_%'"
    ).fetchall():
        columns = database.execute('SELECT name, type, "notnull" OR pk FROM pragma_table_info(?)', [table]).fetchall()
        names = ", ".join(f'"{name}"' for name, _, _ in columns)
        for row in ROWS:
            is_sparse = with_nulls and row == ROWS[-1]
            values = [_value(kind, row) if is_needed or not is_sparse else None for _, kind, is_needed in columns]
            database.execute(
                f'INSERT OR IGNORE INTO "{table}" ({names}) VALUES ({", ".join("?" * len(values))})', values
            )
    database.commit()


def _value(declared_type: str, row: int) -> object:
    kind = declared_type.lower()
    if kind.startswith(("datetime", "timestamp")):
        return f"2020-01-0{row} 00:00:00"
    if kind.startswith(("date", "time")):
        return f"2020-01-0{row}" if kind.startswith("date") else f"0{row}:00:00"
    if kind in ("char(32)", "uuid"):
        return f"{row:032}"
    if kind.startswith("bool"):
        return row % 2
    return str(row)  # SQLite makes it a number where the column holds numbers; it is also valid JSON


def violation_in(error: BaseException) -> dict[str, str] | None:
    """Return the broken constraint with its table and column, if the error is about one."""
    found = _VIOLATION.search(str(error))
    return dict(zip(("constraint", "table", "column"), found.groups())) if found else None
