"""Apply new Django migrations to tables with rows: django_on_rows.py ANSWER_FILE, with the request on standard input.

The old migrations are not run. The tables are made from the state that they lead to, on SQLite in memory.
`Failure` in rungs/smoke/migrations_on_rows.py describes the answer, which is null if all went well.
"""

from __future__ import annotations

import contextlib
import json
import os
import sys
from typing import Any

from gatekeeper_runtime import django_setup, made_up_rows, scripts  # type: ignore[import-not-found]

CHANGES_DATA = ("RunPython", "RunSQL", "SeparateDatabaseAndState")


def path_of(migration: Any) -> str:
    return os.path.relpath(sys.modules[type(migration).__module__].__file__ or "")


def old_and_new(graph: Any, new_paths: list[str]) -> tuple[list[Any], list[Any]]:
    """Return the keys of the migrations in order. One that follows a new one is new. A squashed one is old."""
    order = list(dict.fromkeys(key for leaf in graph.leaf_nodes() for key in graph.forwards_plan(leaf)))
    added = [key for key in order if path_of(graph.nodes[key]) in new_paths and not graph.nodes[key].replaces]
    new = {later for key in added for later in graph.backwards_plan(key)}
    return [key for key in order if key not in new], [key for key in order if key in new]


def create_tables(connection: Any, state: Any) -> None:
    for model in state.apps.get_models():
        if model._meta.managed and not model._meta.proxy:
            # Whatever SQLite cannot make, such as PostgreSQL's indexes, is left out.
            with contextlib.suppress(Exception), connection.schema_editor(atomic=False) as editor:
                editor.create_model(model)


def is_a_mistake(error: Exception) -> bool:
    """Whether the code names what does not exist, whatever the rows hold. A migration's models have no own methods."""
    owner = getattr(error, "obj", None)
    lacks_member = isinstance(error, AttributeError) and hasattr(owner, "_meta")
    return lacks_member or type(error).__name__ in ("NameError", "FieldError")


def main(request: dict[str, Any]) -> dict[str, Any] | None:
    from django.db import connection
    from django.db.migrations.loader import MigrationLoader
    from django.db.migrations.state import ProjectState

    django_setup.switch_migrations_on()
    loader = MigrationLoader(None, ignore_no_migrations=True)
    old, new = old_and_new(loader.graph, request["new"])
    state = ProjectState(real_apps=loader.unmigrated_apps)
    for key in old:
        state = loader.graph.nodes[key].mutate_state(state, preserve=False)
    connection.check_constraints = lambda *_, **__: None  # a default may name a row that only production has
    create_tables(connection, state)
    connection.ensure_connection()
    made_up_rows.fill(connection.connection, request["with_nulls"])
    may_have_filled = False
    for migration in (loader.graph.nodes[key] for key in new):
        for operation in list(migration.operations):
            migration.operations = [operation]  # one at a time, to know what came before a failure
            try:
                with connection.schema_editor(atomic=False) as editor:
                    state = migration.apply(state, editor)
            except Exception as error:
                violation = made_up_rows.violation_in(error)
                changes_data = type(operation).__name__ in CHANGES_DATA
                is_certain = is_a_mistake(error) if changes_data else bool(violation) and not may_have_filled
                failure = {"path": path_of(migration), "error": f"{type(error).__name__}: {error}"}
                return {**failure, **(violation or {}), "is_certain": is_certain}
            may_have_filled = may_have_filled or type(operation).__name__ in CHANGES_DATA
    return None


del sys.path[0]
answer_file = sys.argv.pop()
request = json.load(sys.stdin)
django_setup.set_up(request["django"])
scripts.answer_and_exit(answer_file, main(request))
