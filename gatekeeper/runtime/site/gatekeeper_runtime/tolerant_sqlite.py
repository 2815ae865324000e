"""An SQLite database in memory that runs Alembic migrations which were written for another database.

Only the shape of the tables matters. What SQLite cannot run is skipped, and its text is added to a list.
"""

from __future__ import annotations

import sqlite3
from collections.abc import Callable
from typing import Any

import sqlalchemy
from alembic.operations import BatchOperations, Operations, ops
from sqlalchemy.dialects.sqlite.base import SQLiteDDLCompiler, SQLiteTypeCompiler

_NEED_A_NEW_TABLE = (ops.AddColumnOp, ops.AlterColumnOp, ops.DropColumnOp, ops.AddConstraintOp, ops.DropConstraintOp)
_LEAVE_THE_SHAPE_ALONE = ("SELECT", "PRAGMA", "INSERT", "UPDATE", "DELETE")


def create_engine(skipped: list[str], on_error: Callable[[Exception], None] = lambda _: None) -> Any:
    _accept_any_column()
    _alter_tables_in_batches(skipped)
    engine = sqlalchemy.create_engine("sqlite://")

    def execute_or_skip(cursor: Any, statement: str, parameters: Any, context: object) -> bool:
        try:
            cursor.execute(statement, parameters)
        except (sqlite3.Error, sqlite3.Warning) as error:
            on_error(error)
            if not statement.lstrip().upper().startswith(_LEAVE_THE_SHAPE_ALONE):
                skipped.append(statement)
            cursor.execute("SELECT NULL WHERE 0")  # the caller may go on to read rows
        return True  # tells SQLAlchemy that the statement is dealt with

    sqlalchemy.event.listen(engine, "do_execute", execute_or_skip)
    return engine


def _accept_any_column() -> None:
    """Write an unknown type by its name and any default as 0. Leave out checks and computed values."""
    types: Any = SQLiteTypeCompiler
    types.visit_unsupported_compilation = lambda self, element, *_, **__: element.__visit_name__.upper()
    ddl: Any = SQLiteDDLCompiler
    ddl.get_column_default_string = lambda self, column: None if column.server_default is None else "0"
    ddl.visit_column_check_constraint = ddl.visit_computed_column = lambda *_, **__: ""
    ddl.visit_check_constraint = lambda *_, **__: None


def _alter_tables_in_batches(skipped: list[str]) -> None:
    """SQLite can alter a column or a constraint only by making the table anew, which is Alembic's batch mode."""
    invoke = Operations.invoke

    def invoke_or_skip(self: Any, operation: Any) -> Any:
        try:
            if isinstance(operation, _NEED_A_NEW_TABLE):
                step: Any = operation
                if isinstance(operation, ops.AddColumnOp):
                    step.column.default = None  # a batch would give it to the old rows, and ALTER TABLE does not
                table = getattr(step, "table_name", None) or step.source_table
                with self.batch_alter_table(table, getattr(step, "schema", None), recreate="always") as batch:
                    return invoke(batch, operation)
            return invoke(self, operation)
        except Exception as error:
            if not _would_fail_anywhere(error, skipped):
                skipped.append(str(vars(operation)))
            return None

    BatchOperations.invoke = invoke  # in older releases it inherits from Operations
    Operations.invoke = invoke_or_skip


def _would_fail_anywhere(error: Exception, skipped: list[str]) -> bool:
    """A table that nothing has made, not even a skipped step, is missing in the real database too."""
    if not isinstance(error, sqlalchemy.exc.NoSuchTableError):
        return False
    table = str(error).rpartition(".")[2]
    return not any(table in text for text in skipped)
