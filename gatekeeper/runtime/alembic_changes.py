"""Find what `alembic check` would report: alembic_changes.py ANSWER_FILE, with the request as JSON on standard input.

The project's env.py is run only as far as it takes to learn the models. The migrations run on SQLite in memory.
`Answer` in rungs/smoke/alembic.py describes the answer.
"""

from __future__ import annotations

import json
import os
import sqlite3
import sys
import traceback
from types import ModuleType
from typing import Any

import sqlalchemy
from alembic.autogenerate import compare_metadata
from alembic.runtime.environment import EnvironmentContext
from alembic.script import ScriptDirectory
from gatekeeper_runtime import alembic_setup, scripts, tolerant_sqlite  # type: ignore[import-not-found]

MOST_STAND_INS = 8  # a judgement: env.py is run again for each variable that it lacks
OPTIONS_THAT_CHOOSE_TABLES = ("include_object", "include_name", "include_schemas")
UNKNOWN_DIALECT = "None"  # env.py gave no address
dialects: set[str] = set()  # that the project asked for
skipped: list[str] = []  # the statements and steps that SQLite could not run


class NeedsDatabase(BaseException):
    """Stops env.py at the point where it needs a database."""

    def __init__(self, options: dict[str, Any]) -> None:
        self.options = options  # what it has passed to `context.configure`


def connect_to_nothing_real(dialect: Any, *_: object) -> Any:
    if dialect.driver == "pysqlite":
        return sqlite3.connect(":memory:")
    dialects.add(dialect.name)
    raise NeedsDatabase({})


def options_of_env_py(config: Any, script: Any) -> dict[str, Any]:
    """What env.py passes to `context.configure`."""

    def configure(self: Any, connection: Any = None, url: Any = None, **options: Any) -> None:
        scheme = str(url).partition(":")[0]  # such as "postgresql+psycopg"
        dialects.add(connection.dialect.name if connection else scheme.partition("+")[0])
        raise NeedsDatabase(options)

    if "current_app" in text_of(script.env_py_location):
        enter_flask_app()
    real_configure = EnvironmentContext.configure
    EnvironmentContext.configure = configure
    try:
        with EnvironmentContext(config, script, as_sql=True, fn=lambda *_: []):
            script.run_env()
    except NeedsDatabase as stop:
        return {"target_metadata": models_among_variables(stop), **stop.options}
    finally:
        EnvironmentContext.configure = real_configure
    return {}


def text_of(path: str) -> str:
    with open(path, encoding="utf-8", errors="replace") as file:
        return file.read()


def enter_flask_app() -> None:
    """Flask-Migrate's env.py expects what the `flask` command sets up."""
    from flask.cli import ScriptInfo, load_dotenv

    load_dotenv()
    ScriptInfo().load_app().app_context().push()


def models_among_variables(stop: NeedsDatabase) -> Any:
    """Find the models' `MetaData` among env.py's globals. It may connect before it passes them to Alembic."""
    frames = (frame for frame, _ in traceback.walk_tb(stop.__traceback__))
    variables = next(frame.f_globals for frame in frames if frame.f_code.co_filename.endswith("env.py"))
    values = [getattr(value, "metadata", value) for value in variables.values() if not isinstance(value, ModuleType)]
    models = (value for value in values if isinstance(value, sqlalchemy.MetaData))
    return variables.get("target_metadata") or next(models, None)


def options_with_stand_ins(config: Any, script: Any) -> dict[str, Any]:
    """Return `options_of_env_py`, with made-up values for the environment variables that env.py needs.

    It often takes the database's address from one, which has no bearing on the models. So each time that it fails, the
    last unset variable that it asked for is set, and it is run again.
    """
    unset: list[str] = []
    scripts.on_unset_variable(unset.append)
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
    if isinstance(error, ImportError):  # a mistake if it is from one of the project's own packages, which has loaded
        package = sys.modules.get((error.name or "").partition(".")[0])
        return bool(scripts.is_in_project(str(getattr(package, "__file__", ""))))
    is_missing_member = isinstance(getattr(error, "obj", None), (type, ModuleType))  # an AttributeError has `obj`
    return is_missing_member or isinstance(error, (NameError, SyntaxError))


def projects_dialect() -> str | None:
    """Return the kind of database that env.py asked for, such as "postgresql". None if that is not certain."""
    return next(iter(dialects)) if len(dialects) == 1 and UNKNOWN_DIALECT not in dialects else None


def dialect_for(migration: str) -> str:
    """Answer a migration that asks which kind of database it runs on.

    If the project's kind is not known it is told "sqlite", and is listed as skipped, since it may then leave steps out.
    """
    if known := projects_dialect():
        return known
    skipped.append(text_of(migration))
    return "sqlite"


def differences_after_migrating(config: Any, script: Any, revisions: list[Any], options: dict[str, Any]) -> list[Any]:
    """Run the revisions on an empty database, and let Alembic compare that with the models."""
    models = options["target_metadata"]
    settings = {key: options[key] for key in OPTIONS_THAT_CHOOSE_TABLES if key in options}
    settings |= {"compare_type": options.get("compare_type", True), "target_metadata": models}
    with tolerant_sqlite.create_engine(skipped).connect() as connection:
        for schema in schemas_of(models):
            connection.exec_driver_sql(f"ATTACH ':memory:' AS \"{schema}\"")
            settings["include_schemas"] = True
        alembic_setup.pose_as(connection.dialect, dialect_for)
        with alembic_setup.migrating(config, script, connection, settings) as context:
            for revision in revisions:
                try:
                    revision.module.upgrade()
                except Exception:
                    skipped.append(text_of(revision.path))
        found = compare_metadata(context, models)
    # Alembic puts the changes of one column in a list of their own.
    return [each for group in found for each in (group if isinstance(group, list) else [group])]


def schemas_of(models: Any) -> set[str]:
    """Return the schemas that the tables name. `models` is one `MetaData`, or several."""
    several = models if isinstance(models, (list, tuple)) else [models]
    return {table.schema for each in several for table in each.tables.values() if table.schema is not None}


def describe(difference: Any) -> dict[str, str]:
    """The kind, the table, and the name of the column, or the names of an index's or a constraint's columns."""
    kind, *parts = difference
    if kind.endswith("_table"):
        return {"kind": kind, "table": parts[0].name, "name": ""}
    if kind.endswith("_column") or kind.startswith("modify_"):
        _schema, table_name, column, *_ = parts
        return {"kind": kind, "table": table_name, "name": getattr(column, "name", column)}
    table = getattr(parts[0], "table", parts[0])
    columns = getattr(parts[0], "columns", ())
    return {"kind": kind, "table": table.name, "name": ", ".join(column.name for column in columns)}


def main(request: dict[str, str]) -> dict[str, Any]:
    config = alembic_setup.enter_project(request)
    script = ScriptDirectory.from_config(config)
    try:
        revisions_at_heads = [script.get_revision(head) for head in script.get_heads()]
        oldest_first = list(script.walk_revisions())[::-1]
    except Exception as error:
        if isinstance(error, ImportError) and not is_a_mistake(error):  # a package is not installed
            return {"env_error": traceback.format_exc()}
        return {"order_error": f"{type(error).__name__}: {error}"}
    heads = sorted(head.revision for head in revisions_at_heads if not head.branch_labels)  # a label says it is meant
    try:
        options = options_with_stand_ins(config, script)
    except (Exception, SystemExit) as error:
        return {"heads": heads, "env_error": traceback.format_exc(), "env_error_is_a_mistake": is_a_mistake(error)}
    if not options.get("target_metadata"):
        return {"heads": heads, "dialect": projects_dialect()}  # it has no models to compare its migrations with
    differences = [describe(each) for each in differences_after_migrating(config, script, oldest_first, options)]
    return {
        "heads": heads,
        "differences": differences,
        "skipped": skipped,
        "dialect": projects_dialect(),
        "project_uses_sqlite": dialects == {"sqlite"},
    }


del sys.path[0]
sqlalchemy.event.listen(sqlalchemy.engine.Engine, "do_connect", connect_to_nothing_real)
answer_file = sys.argv.pop()
scripts.answer_and_exit(answer_file, main(json.load(sys.stdin)))
