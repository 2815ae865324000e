"""Find what `alembic check` would report: alembic_changes.py ANSWER_FILE, with the request as JSON on standard input.

The project's env.py is run only as far as it takes to learn the models. The migrations run on SQLite in memory.
"""

from __future__ import annotations

import json
import os
import sqlite3
import sys
import traceback
from typing import Any

import sqlalchemy
from alembic.autogenerate import compare_metadata
from alembic.config import Config
from alembic.operations import BatchOperations, Operations, ops
from alembic.runtime.environment import EnvironmentContext
from alembic.runtime.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy.dialects.sqlite.base import SQLiteDDLCompiler, SQLiteTypeCompiler

NEED_A_NEW_TABLE = (ops.AddColumnOp, ops.AlterColumnOp, ops.DropColumnOp, ops.AddConstraintOp, ops.DropConstraintOp)
MOST_STAND_INS = 8
COPY = os.environ["GATEKEEPER_COPY"] + os.sep
dialects: set[str] = set()  # that the project asked for
skipped: list[str] = []  # the statements and steps that SQLite could not run


class Reached(BaseException):
    """env.py has got to the point where it needs a database."""


def connect_to_nothing_real(dialect: Any, *_: object) -> Any:
    if dialect.driver == "pysqlite":
        return sqlite3.connect(":memory:")
    dialects.add(dialect.name)
    raise Reached({})


def options_of_env_py(config: Any, script: Any) -> dict[str, Any]:
    """What env.py passes to `context.configure`."""

    def configure(self: Any, connection: Any = None, url: Any = None, **options: Any) -> None:
        dialects.add(connection.dialect.name if connection else str(url).partition(":")[0].partition("+")[0])
        raise Reached(options)

    with open(script.env_py_location, "rb") as file:
        if b"current_app" in file.read():  # Flask-Migrate
            from flask.cli import ScriptInfo, load_dotenv

            load_dotenv()
            ScriptInfo().load_app().app_context().push()
    real, EnvironmentContext.configure = EnvironmentContext.configure, configure
    try:
        with EnvironmentContext(config, script, as_sql=True, fn=lambda *_: []):
            script.run_env()
    except Reached as reached:
        frames = [frame for frame, _ in traceback.walk_tb(reached.__traceback__)]
        names = next(frame.f_globals for frame in frames if frame.f_code.co_filename.endswith("env.py"))
        found = [getattr(value, "metadata", value) for value in names.values() if not isinstance(value, type(sys))]
        models = [each for each in found if isinstance(each, sqlalchemy.MetaData)]
        return {"target_metadata": names.get("target_metadata") or next(iter(models), None), **reached.args[0]}
    finally:
        EnvironmentContext.configure = real
    return {}


def options_with_stand_ins(config: Any, script: Any) -> dict[str, Any]:
    """env.py often takes the database's address from a variable, which has no bearing on the models."""
    environment: Any = type(os.environ)
    get_variable, unset = environment.__getitem__, []

    def watched_get(self: Any, name: Any) -> Any:
        try:
            return get_variable(self, name)
        except KeyError:
            unset.append(name)
            raise

    environment.__getitem__ = watched_get
    errors: list[Exception] = []
    while len(errors) <= MOST_STAND_INS:
        try:
            options = options_of_env_py(config, script)
        except Exception as error:
            errors.append(error)
            if not unset:
                break
            os.environ[unset[-1]] = "sqlite://"
            unset.clear()
        else:
            if errors:
                dialects.discard("sqlite")  # the stand-in's, and perhaps not the project's
            return options
    raise errors[0]


def is_a_mistake(error: BaseException) -> bool:
    """Whether the code names what does not exist, so that nothing from outside could make it work."""
    if isinstance(error, ImportError):
        top = sys.modules.get((error.name or "").partition(".")[0])
        return str(getattr(top, "__file__", "")).startswith(COPY)
    return isinstance(error, (NameError, SyntaxError)) or isinstance(getattr(error, "obj", None), (type, type(sys)))


def pose_as_the_projects_database(dialect: Any) -> None:
    """A migration may ask which database it runs on. If we do not know, what it leaves out counts as skipped."""

    def name(_: object) -> str:
        caller: Any = sys._getframe(1)
        while caller.f_code.co_name == "name":  # `engine.name` passes the question on
            caller = caller.f_back
        if caller.f_code.co_filename.startswith(COPY):
            if len(dialects) == 1 and "None" not in dialects:
                return next(iter(dialects))
            with open(caller.f_code.co_filename, encoding="utf-8", errors="replace") as file:
                skipped.append(file.read())
        return "sqlite"

    type(dialect).name = property(name)


def tolerant_engine() -> Any:
    """SQLite, made to accept what was written for another database. Only the shape of the tables matters here."""
    types: Any = SQLiteTypeCompiler
    types.visit_unsupported_compilation = lambda self, element, *_, **__: element.__visit_name__.upper()
    ddl: Any = SQLiteDDLCompiler
    ddl.get_column_default_string = lambda self, column: None if column.server_default is None else "0"
    ddl.visit_column_check_constraint = ddl.visit_computed_column = lambda *_, **__: ""
    ddl.visit_check_constraint = lambda *_, **__: None
    engine = sqlalchemy.create_engine("sqlite://")

    def execute_or_skip(cursor: Any, statement: str, parameters: Any, context: object) -> bool:
        try:
            cursor.execute(statement, parameters)
        except (sqlite3.Error, sqlite3.Warning):
            if not statement.lstrip().upper().startswith(("SELECT", "PRAGMA", "INSERT", "UPDATE", "DELETE")):
                skipped.append(statement)
            cursor.execute("SELECT NULL WHERE 0")
        return True

    sqlalchemy.event.listen(engine, "do_execute", execute_or_skip)
    invoke = Operations.invoke

    def invoke_or_skip(self: Any, operation: Any) -> Any:
        """SQLite can alter a column or a constraint only by making the table anew, which is Alembic's batch mode."""
        try:
            if isinstance(operation, NEED_A_NEW_TABLE):
                step: Any = operation
                table = getattr(step, "table_name", None) or step.source_table
                with self.batch_alter_table(table, getattr(step, "schema", None), recreate="always") as batch:
                    return invoke(batch, operation)
            return invoke(self, operation)
        except Exception as error:
            # A table that nothing has made is missing in the real database too, so the step migrates nothing.
            names_no_table = isinstance(error, sqlalchemy.exc.NoSuchTableError)
            if not names_no_table or any(str(error).rpartition(".")[2] in text for text in skipped):
                skipped.append(str(vars(operation)))
            return None

    BatchOperations.invoke = invoke  # in older releases it inherits from Operations
    Operations.invoke = invoke_or_skip
    return engine


def describe(difference: Any) -> list[str]:
    """The kind, the table, and the name of the column, the index or the constraint's columns."""
    kind, *parts = difference
    if kind.endswith("_table"):
        return [kind, parts[0].name, ""]
    if kind.endswith("_column") or kind.startswith("modify_"):
        return [kind, parts[1], getattr(parts[2], "name", parts[2])]
    table = getattr(parts[0], "table", parts[0])
    return [kind, table.name, ", ".join(column.name for column in getattr(parts[0], "columns", ()))]


def main(request: dict[str, Any]) -> dict[str, Any]:
    answer: dict[str, Any] = {"errors": [], "heads": [], "changes": [], "skipped": skipped, "is_sqlite": False}
    ini, folder = (request[key] and os.path.abspath(request[key]) for key in ("ini", "folder"))
    os.chdir(request["directory"])
    sys.path.insert(0, os.getcwd())
    has_toml = os.path.exists("pyproject.toml") and hasattr(Config, "toml_alembic_config")
    config = Config(ini or None, **({"toml_file": "pyproject.toml"} if has_toml else {}))
    config.set_main_option("script_location", folder)
    script = ScriptDirectory.from_config(config)
    try:
        heads = [script.get_revision(head) for head in script.get_heads()]
        revisions = list(script.walk_revisions())[::-1]
    except Exception as error:
        if isinstance(error, ImportError) and not is_a_mistake(error):  # a package is not installed
            return {**answer, "env_error": traceback.format_exc(), "env_error_is_a_mistake": False}
        return {**answer, "errors": [f"{type(error).__name__}: {error}"]}
    answer["heads"] = sorted(head.revision for head in heads if not head.branch_labels)  # a label says it is meant
    try:
        options = options_with_stand_ins(config, script)
    except (Exception, SystemExit) as error:
        return {**answer, "env_error": traceback.format_exc(), "env_error_is_a_mistake": is_a_mistake(error)}
    models = options.get("target_metadata")
    if not models:
        return answer  # the project writes its migrations without models to compare them with
    kept: dict[str, Any] = {
        key: options[key] for key in ("include_object", "include_name", "include_schemas") if key in options
    }
    kept |= {"compare_type": options.get("compare_type", True), "target_metadata": models}
    with tolerant_engine().connect() as connection:
        tables = [
            table
            for each in (models if isinstance(models, (list, tuple)) else [models])
            for table in each.tables.values()
        ]
        for schema in {table.schema for table in tables} - {None}:
            connection.exec_driver_sql(f"ATTACH ':memory:' AS \"{schema}\"")
            kept["include_schemas"] = True
        context = MigrationContext.configure(connection, opts=kept)
        pose_as_the_projects_database(connection.dialect)
        with EnvironmentContext(config, script) as environment, Operations.context(context):
            environment._migration_context = context
            for revision in revisions:
                try:
                    revision.module.upgrade()
                except Exception:
                    with open(revision.path, encoding="utf-8", errors="replace") as file:
                        skipped.append(file.read())
        found = compare_metadata(context, models)
    changes = [describe(each) for group in found for each in (group if isinstance(group, list) else [group])]
    return {**answer, "changes": changes, "is_sqlite": dialects == {"sqlite"}}


del sys.path[0]
sqlalchemy.event.listen(sqlalchemy.engine.Engine, "do_connect", connect_to_nothing_real)
answer_file = sys.argv.pop()
text = json.dumps(main(json.load(sys.stdin)))
with open(answer_file, "w") as out:
    out.write(text)
os._exit(0)  # the project may have started threads
